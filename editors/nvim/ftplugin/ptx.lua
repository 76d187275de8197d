vim.bo.commentstring = "// %s"
vim.opt_local.iskeyword:append({ "%", "$" })
vim.b.undo_ftplugin = (vim.b.undo_ftplugin and vim.b.undo_ftplugin .. " | " or "") .. "setlocal commentstring< iskeyword<"
