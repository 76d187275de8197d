local M = {}

function M.complain(message)
  vim.notify("warplens: " .. message, vim.log.levels.ERROR)
end

--- Calls `use` with the server, starting it if no open file has needed it yet.
function M.with_client(use)
  local config = vim.deepcopy(vim.lsp.config.warplens)
  config.root_dir = nil
  local id = vim.fn.executable(config.cmd[1]) == 1 and vim.lsp.start(config, { attach = false })
  local client = id and vim.lsp.get_client_by_id(id)
  local ready = client and vim.wait(30000, function()
    return client.initialized
  end, 10)
  if not ready then
    return M.complain("the server did not start. See :checkhealth warplens")
  end
  use(client)
end

--- Runs one of the server's commands, and calls `use` with its result.
function M.execute(command, arguments, use)
  M.with_client(function(client)
    client:request("workspace/executeCommand", { command = command, arguments = arguments }, function(error, result)
      if error then
        return M.complain(error.message)
      end
      use(result)
    end)
  end)
end

return M
