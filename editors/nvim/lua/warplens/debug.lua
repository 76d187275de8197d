-- Debugging through nvim-dap.
local server = require("warplens.server")

local M = {}

-- A configuration that has one of these says for itself how to launch.
local LAUNCH_KEYS = { "launchFile", "args", "steps", "grid", "block" }

--- Calls `use` with the configuration for a kernel's launch file, which the server writes if there is none.
local function prepare(command, uri, kernel, use)
  server.execute(command, { uri, kernel or vim.NIL }, function(prepared)
    if prepared.kernels then
      local function label(choice)
        return choice.label
      end
      return vim.ui.select(prepared.kernels, { prompt = "Which kernel?", format_item = label }, function(choice)
        if choice then
          prepare(command, uri, choice.name, use)
        end
      end)
    end
    if prepared.created then
      vim.notify("Wrote " .. prepared.configuration.launchFile .. ". Edit it to change the grid and the arguments.")
    end
    use(prepared.configuration)
  end)
end

local function complete(given, use)
  given = vim.tbl_extend("keep", given, { cwd = vim.fn.getcwd() })
  local is_complete = vim.iter(LAUNCH_KEYS):any(function(key)
    return given[key] ~= nil
  end)
  if is_complete or not given.program then
    return use(given)
  end
  prepare("warplens.debugKernel", vim.uri_from_fname(vim.fs.abspath(given.program)), given.kernel, function(prepared)
    given.program, given.kernel, given.launchFile = nil, nil, prepared.launchFile
    use(given)
  end)
end

--- Adds the adapter and its configurations to nvim-dap, and returns nvim-dap if it is installed.
function M.register()
  local installed, dap = pcall(require, "dap")
  if not installed or dap.adapters.ptx then
    return installed and dap
  end
  dap.adapters.ptx =
    { type = "executable", command = require("warplens").program(), args = { "dap" }, enrich_config = complete }
  for _, filetype in ipairs({ "ptx", "cuda" }) do
    dap.configurations[filetype] = vim.list_extend(dap.configurations[filetype] or {}, {
      { type = "ptx", request = "launch", name = "Simulate to a breakpoint", program = "${file}" },
      { type = "ptx", request = "launch", name = "Simulate, stopping on entry", program = "${file}", stopOnEntry = true },
    })
  end
  return dap
end

--- What the Run and Debug code lenses do. Running needs no nvim-dap.
function M.start(command, uri, kernel)
  vim.api.nvim_buf_call(vim.uri_to_bufnr(uri), function()
    vim.cmd("silent update")
  end)
  prepare(command, uri, kernel, function(configuration)
    local dap = M.register()
    if dap and not configuration.noDebug then
      return dap.run(vim.tbl_extend("keep", configuration, { stopOnEntry = true }))
    end
    vim.cmd("botright new")
    local subcommand = configuration.noDebug and "run" or "debug"
    vim.fn.jobstart({ require("warplens").program(), subcommand, configuration.launchFile }, { term = true })
  end)
end

--- Sends a line to the debugger's console, and shows the answer.
function M.console(line)
  local dap = M.register()
  local session = dap and dap.session()
  if not session or session.config.type ~= "ptx" then
    return server.complain("no kernel is being debugged with nvim-dap. Start with :Warplens debug")
  end
  local request = { expression = line, context = "repl", frameId = session.current_frame and session.current_frame.id }
  session:request("evaluate", request, function(error, response)
    if error then
      return server.complain(error.message or tostring(error))
    end
    vim.notify(response.result)
  end)
end

return M
