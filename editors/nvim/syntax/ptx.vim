" PTX by the shape of its words. The language server's semantic tokens add what needs the declarations.
if exists("b:current_syntax")
  finish
endif

syntax iskeyword @,48-57,_,%,$

syntax match ptxOpcode /\%(^\|[;{}:]\|@!\?\k\+\)\@40<=\s*\zs\l\w*\>\ze\%(\.\|\s*;\|\s\+[^ \t,)=]\)/
syntax match ptxModifier /\.\w\+\%(::\w\+\)*/
syntax match ptxType /\.\%([bsuf]\d\+\%(x\d\)\?\|bf16\%(x2\)\?\|tf32\|pred\|u\?e\dm\d\%(x\d\)\?\)\>/
syntax match ptxDirective /\.\%(version\|target\|address_size\|file\|loc\|section\|pragma\|alias\|entry\|func\)\>/
syntax match ptxRegister /%\k\+\%(\.[xyzw]\>\)\?/
syntax match ptxGuard /@!\?\k\+/
syntax match ptxName /\<_Z\k\+/
syntax match ptxLabel /\$L\k\+\|^\s*\k\+\ze\s*::\@!/
syntax match ptxNumber /\<\%(0[xXfFdD]\x\+\|0[bB][01]\+\|\d\+\%(\.\d*\)\?\%([eE][-+]\?\d\+\)\?\)U\?/
syntax region ptxString start=/"/ end=/"/ oneline
syntax match ptxComment +//.*+
syntax region ptxComment start=+/\*+ end=+\*/+
syntax sync ccomment ptxComment

highlight default link ptxOpcode Statement
highlight default link ptxModifier StorageClass
highlight default link ptxType Type
highlight default link ptxDirective PreProc
highlight default link ptxRegister Identifier
highlight default link ptxGuard Conditional
highlight default link ptxName Function
highlight default link ptxLabel Label
highlight default link ptxNumber Number
highlight default link ptxString String
highlight default link ptxComment Comment

let b:current_syntax = "ptx"
