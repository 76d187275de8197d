"""One module per feature, each registering itself with `warplens.lsp.registry`.

The modules here see every document. Those in a package named after a language see only that language,
and are imported when its first document opens.
"""
