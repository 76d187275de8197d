// Finds the `warplens` program, or installs the wheel that the extension carries.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { readdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import * as vscode from "vscode";
import which from "which";

const SCRIPTS = process.platform === "win32" ? "Scripts" : "bin";
const PYTHONS = ["python3", "python", "py", "python3.14", "python3.13", "python3.12", "python3.11"];

interface PythonExtension {
  environments: { getActiveEnvironmentPath(): { path: string } };
}

/** A program's name or path. Even the user's own setting may not lead into an untrusted workspace. */
function setting(name: "path" | "python"): string {
  const value = vscode.workspace
    .getConfiguration("warplens")
    .get(name, "")
    .replace(/^~(?=[\\/])/, homedir)
    .replace(/^\$\{workspaceFolder\}/, ".");
  if (path.isAbsolute(value) || path.basename(value) === value) return value;
  const folder = vscode.workspace.workspaceFolders?.[0];
  return folder && vscode.workspace.isTrusted ? path.join(folder.uri.fsPath, value) : "";
}

/** The interpreter that is selected in the Python extension. */
export function selectedPython(): string | undefined {
  const python = vscode.extensions.getExtension<PythonExtension>("ms-python.python");
  return python?.isActive ? python.exports.environments.getActiveEnvironmentPath().path : undefined;
}

/** The folders in which the workspace may have installed the program. */
function workspaceScriptFolders(): string[] {
  const python = selectedPython();
  const selected = python ? [path.dirname(python)] : [];
  const folders = vscode.workspace.workspaceFolders ?? [];
  return [...selected, ...folders.map((folder) => path.join(folder.uri.fsPath, ".venv", SCRIPTS))];
}

export class Installation {
  /** Where programs are started: never the workspace, whose files could stand in for Python's modules. */
  readonly neutralFolder: string;
  private readonly storage: string;
  /** The file that an environment gets once this version is wholly installed in it. */
  private readonly marker: string;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.neutralFolder = context.extensionPath;
    this.storage = context.globalStorageUri.fsPath;
    this.marker = `warplens-${context.extension.packageJSON.version}.installed`;
  }

  /** Oldest first. Each set-up makes a new one, since an environment cannot be moved into place. */
  private async environments(): Promise<string[]> {
    const names = existsSync(this.storage) ? await readdir(this.storage) : [];
    return names
      .filter((name) => name.startsWith("environment"))
      .sort()
      .map((name) => path.join(this.storage, name));
  }

  async find(): Promise<string | undefined> {
    const configured = setting("path");
    if (configured) {
      const found = await which(configured, { nothrow: true });
      if (!found) throw new Error(`The setting warplens.path names ${configured}, which is not a program.`);
      return found;
    }
    const own = (await this.environments()).filter((one) => existsSync(path.join(one, this.marker)));
    const folders = [
      ...(vscode.workspace.isTrusted ? workspaceScriptFolders() : []),
      ...(process.env.PATH ?? "").split(path.delimiter),
      ...own.reverse().map((one) => path.join(one, SCRIPTS)),
    ];
    const searched = folders.filter((folder) => path.isAbsolute(folder)).join(path.delimiter);
    return (await which("warplens", { path: searched, nothrow: true })) ?? undefined;
  }

  /** Asks first, because the libraries are downloaded. Returns whether the program is now installed. */
  async offerSetUp(beforeReplacing?: () => Promise<void>): Promise<boolean> {
    const python = await this.findPython();
    const [plain, withCompiler] = ["Install", "Install with nvcc (500 MB)"];
    const question =
      "Install warplens into a private Python environment? Debugging .cu files needs nvcc too.";
    const choice = await vscode.window.showInformationMessage(question, plain, withCompiler);
    if (!choice) return false;
    const options = {
      location: vscode.ProgressLocation.Notification,
      title: "Setting up warplens",
      cancellable: true,
    };
    return vscode.window.withProgress(options, async (progress, token) => {
      const abort = new AbortController();
      token.onCancellationRequested(() => abort.abort());
      const environment = path.join(this.storage, `environment-${Date.now()}`);
      try {
        await this.setUp(python, environment, choice === withCompiler ? "[cuda]" : "", progress, abort.signal);
      } catch (error) {
        await this.remove(environment);
        if (abort.signal.aborted) return false;
        this.log.show(true);
        throw new Error(`Setting up warplens failed: ${(error as Error).message}`);
      }
      await beforeReplacing?.();
      for (const older of await this.environments()) if (older < environment) await this.remove(older);
      return true;
    });
  }

  /** What a running program holds on to stays until the next set-up. */
  private async remove(environment: string): Promise<void> {
    await rm(environment, { recursive: true, force: true }).catch((error) => this.log.warn(String(error)));
  }

  private async setUp(
    python: string,
    environment: string,
    extras: string,
    progress: vscode.Progress<{ message: string }>,
    signal: AbortSignal,
  ) {
    const carried = this.context.extensionPath;
    const wheel = (await readdir(carried)).find((name) => name.endsWith(".whl"));
    if (!wheel) throw new Error("This build of the extension carries no wheel. Install warplens with pip.");

    progress.report({ message: "creating the environment" });
    await this.run(python, ["-m", "venv", environment], signal);
    const pip = ["-m", "pip", "install", "--disable-pip-version-check", path.join(carried, wheel) + extras];
    await this.run(path.join(environment, SCRIPTS, "python"), pip, signal, (line) => {
      const message = /^(Collecting [\w-]+|Installing)/.exec(line)?.[0].replace("Collecting", "fetching");
      if (message) progress.report({ message: message.toLowerCase() });
    });
    await writeFile(path.join(environment, this.marker), "");
  }

  private async findPython(): Promise<string> {
    const configured = setting("python");
    for (const name of configured ? [configured] : PYTHONS) {
      try {
        await this.run(name, ["-c", "import sys; sys.exit(sys.version_info < (3, 11))"]);
        return name;
      } catch {
        this.log.info(`${name} is missing, or older than 3.11.`);
      }
    }
    const where = configured ? `${configured} is not one` : "none is on PATH";
    throw new Error(
      `warplens needs Python 3.11 or later, and ${where}. Install one, or set warplens.python.`,
    );
  }

  private async run(program: string, args: string[], signal?: AbortSignal, onLine?: (line: string) => void) {
    const running = promisify(execFile)(program, args, { cwd: this.neutralFolder, signal });
    let complaint: string | undefined;
    for (const input of [running.child.stdout!, running.child.stderr!]) {
      createInterface({ input }).on("line", (line) => {
        this.log.info(line);
        onLine?.(line);
        // Debian's Python says on stdout which package its `venv` lacks.
        if (/^ERROR|^Error|apt.* install/.test(line)) complaint = line.trim();
      });
    }
    await running.catch((error) => {
      throw complaint ? new Error(complaint) : error;
    });
  }
}
