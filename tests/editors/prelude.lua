-- What every Neovim test starts with.
vim.o.swapfile = false
vim.cmd("filetype plugin on | syntax on")

local messages = {}
vim.notify = function(message)
  table.insert(messages, message)
end

local function text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, false), "\n")
end

local function wait(what, condition)
  assert(vim.wait(60000, condition, 20), ("no %s\n%s\n%s"):format(what, vim.inspect(messages), text()))
end

local function has(whole, part)
  assert(whole:find(part, 1, true), whole)
end

--- Waits for a notification, and forgets those up to it.
local function told(part)
  wait(part, function()
    return table.concat(messages, "\n"):find(part, 1, true) ~= nil
  end)
  while not table.remove(messages, 1):find(part, 1, true) do
  end
end

local function shows(part)
  wait(part, function()
    return text():find(part, 1, true) ~= nil
  end)
end

local function client()
  return vim.lsp.get_clients({ bufnr = 0 })[1]
end

local function hover(word)
  wait("server", client)
  assert(vim.fn.search(word, "cw") > 0)
  local params = vim.lsp.util.make_position_params(0, client().offset_encoding)
  return client():request_sync("textDocument/hover", params, 60000).result.contents.value
end
