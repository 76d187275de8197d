" Traces of CodeXL and the Radeon Compute Profiler.
if exists("b:current_syntax")
  finish
endif

syntax match atpNumber /\<\%(0x\x\+\|\d\+\)\>/
syntax match atpConstant /\<\%(HSA\|CL\)_[A-Z0-9_]\+/
syntax match atpCall /\<\%(hsa_\|cl\u\)\w\+/
syntax match atpName /\<_\{0,2}Z[A-Z0-9][0-9A-Za-z_$.]\+/
syntax match atpEscape /&\%(nbsp;\?\|comma;\)/
syntax match atpKey /^\a[0-9A-Za-z_ ]*\w\ze=/
syntax match atpBanner /^=====.*=====/

highlight default link atpNumber Number
highlight default link atpConstant Constant
highlight default link atpCall Function
highlight default link atpName Type
highlight default link atpEscape SpecialChar
highlight default link atpKey Identifier
highlight default link atpBanner Title

let b:current_syntax = "atp"
