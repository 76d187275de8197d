// The `ptx` debug type, and F5 with no configuration.
import * as path from "node:path";
import * as vscode from "vscode";
import { showingErrors } from "./errors";
import type { Installation } from "./installation";
import type { Server } from "./server";

const DEBUG_KERNEL = "warplens.debugKernel";
export const KERNEL_COMMANDS = ["warplens.runKernel", DEBUG_KERNEL];

/** A configuration that has one of these says for itself how to launch. */
const LAUNCH_KEYS = ["launchFile", "args", "steps", "grid", "block"];

interface PreparedLaunch {
  configuration?: vscode.DebugConfiguration;
  created?: boolean;
  kernels?: { name: string; label: string }[];
}

function requireTrust(): void {
  if (!vscode.workspace.isTrusted) throw new Error("Trust this workspace to run or debug its kernels.");
}

/** The configuration for a kernel's launch file, which the server writes if there is none. */
async function prepare(
  server: Server,
  command: string,
  uri: string,
  kernel?: string,
): Promise<vscode.DebugConfiguration | undefined> {
  requireTrust();
  const prepared = await server.execute<PreparedLaunch>(command, uri, kernel ?? null);
  if (prepared.kernels) {
    const choice = await vscode.window.showQuickPick(prepared.kernels, { title: "Which kernel?" });
    return choice && prepare(server, command, uri, choice.name);
  }
  if (prepared.created) {
    const launchFile = vscode.Uri.file(prepared.configuration?.launchFile);
    const message = `Wrote ${path.basename(launchFile.fsPath)}. Edit it to change the grid and the arguments.`;
    void vscode.window
      .showInformationMessage(message, "Open")
      .then((open) => open && vscode.window.showTextDocument(launchFile));
  }
  return prepared.configuration;
}

/** What the Run and Debug code lenses do. */
export async function startKernel(
  server: Server,
  command: string,
  uri: string,
  kernel?: string,
): Promise<void> {
  await vscode.workspace.save(vscode.Uri.parse(uri));
  const configuration = await prepare(server, command, uri, kernel);
  if (configuration) {
    const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.parse(uri));
    await vscode.debug.startDebugging(folder, stoppingSomewhere(configuration), {
      noDebug: configuration.noDebug,
    });
  }
}

async function complete(
  server: Server,
  folder: vscode.WorkspaceFolder | undefined,
  given: vscode.DebugConfiguration,
) {
  requireTrust();
  const cwd: string | undefined = given.cwd ?? folder?.uri.fsPath;
  if (LAUNCH_KEYS.some((key) => key in given)) return { ...given, cwd };
  if (!given.program) throw new Error("A ptx configuration needs a `program` or a `launchFile`.");
  const { program, kernel, ...rest } = given;
  const uri = vscode.Uri.file(path.resolve(cwd ?? "", program)).toString();
  const prepared = await prepare(server, DEBUG_KERNEL, uri, kernel);
  return prepared && { ...rest, cwd, launchFile: prepared.launchFile };
}

function forActiveFile(given: vscode.DebugConfiguration): vscode.DebugConfiguration {
  const document = vscode.window.activeTextEditor?.document;
  if (!document || document.isUntitled) throw new Error("Open a saved .ptx, .cu or launch file to debug it.");
  const key = document.fileName.endsWith(".json") ? "launchFile" : "program";
  const name = path.basename(document.fileName);
  return { ...given, type: "ptx", request: "launch", name, [key]: document.fileName };
}

/** With no breakpoint a launch would be over before anything showed. */
function stoppingSomewhere(configuration: vscode.DebugConfiguration): vscode.DebugConfiguration {
  const hasBreakpoint = vscode.debug.breakpoints.some(
    (breakpoint) =>
      breakpoint.enabled &&
      (!(breakpoint instanceof vscode.SourceBreakpoint) ||
        /\.(ptx|cuh?)$/i.test(breakpoint.location.uri.path)),
  );
  return { stopOnEntry: !hasBreakpoint && !configuration.noDebug, ...configuration };
}

export function registerDebugger(server: Server, installation: Installation): vscode.Disposable[] {
  return [
    vscode.debug.registerDebugConfigurationProvider("ptx", {
      resolveDebugConfiguration: showingErrors(async (_folder, given: vscode.DebugConfiguration) =>
        given.request ? given : stoppingSomewhere(forActiveFile(given)),
      ),
      resolveDebugConfigurationWithSubstitutedVariables: showingErrors(
        (folder: vscode.WorkspaceFolder | undefined, given: vscode.DebugConfiguration) =>
          complete(server, folder, given),
      ),
    }),
    vscode.debug.registerDebugAdapterDescriptorFactory("ptx", {
      async createDebugAdapterDescriptor() {
        requireTrust();
        await server.require();
        const program = await installation.find();
        return program
          ? new vscode.DebugAdapterExecutable(program, ["dap"], { cwd: installation.neutralFolder })
          : null;
      },
    }),
  ];
}
