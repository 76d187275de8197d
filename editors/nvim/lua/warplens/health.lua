local M = {}

local function check_program()
  local program = require("warplens").program()
  if vim.fn.executable(program) == 0 then
    return vim.health.error(program .. " is not a program", "Install warplens with pip, or pass `program` to setup().")
  end
  local result = vim.system({ program, "--version" }, { text = true }):wait(30000)
  if result.code ~= 0 then
    return vim.health.error(program .. " --version failed", result.stderr)
  end
  vim.health.ok(("%s (%s)"):format(vim.trim(result.stdout), vim.fn.exepath(program)))
end

function M.check()
  vim.health.start("warplens")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("Neovim 0.11 or later is needed")
  end
  check_program()
  if #vim.lsp.get_clients({ name = "warplens" }) > 0 then
    vim.health.ok("The language server is running")
  else
    vim.health.info("The language server starts when a PTX file or a trace is opened")
  end
  if require("warplens.debug").register() then
    vim.health.ok("nvim-dap has the `ptx` adapter")
  else
    vim.health.warn("nvim-dap is not installed", "Without it, :Warplens debug opens the console in a terminal.")
  end
end

return M
