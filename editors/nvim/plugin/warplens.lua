if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("warplens needs Neovim 0.11 or later.", vim.log.levels.ERROR)
elseif not vim.g.loaded_warplens then
  require("warplens").setup()
end
