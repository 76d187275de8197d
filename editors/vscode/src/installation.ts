// Finds the `warplens` program, or installs the wheel that the extension carries.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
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

/** The folders in which the workspace may have installed the program. */
function workspaceScriptFolders(): string[] {
  const python = vscode.extensions.getExtension<PythonExtension>("ms-python.python");
  const selected = python?.isActive
    ? [path.dirname(python.exports.environments.getActiveEnvironmentPath().path)]
    : [];
  const folders = vscode.workspace.workspaceFolders ?? [];
  return [...selected, ...folders.map((folder) => path.join(folder.uri.fsPath, ".venv", SCRIPTS))];
}

export class Installation {
  /** Where programs are started: never the workspace, whose files could stand in for Python's modules. */
  readonly neutralFolder: string;
  private readonly environment: string;
  private readonly completed: string;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.neutralFolder = context.extensionPath;
    this.environment = path.join(context.globalStorageUri.fsPath, "environment");
    this.completed = path.join(
      this.environment,
      `warplens-${context.extension.packageJSON.version}.installed`,
    );
  }

  async find(): Promise<string | undefined> {
    const configured = setting("path");
    if (configured) {
      const found = await which(configured, { nothrow: true });
      if (!found) throw new Error(`The setting warplens.path names ${configured}, which is not a program.`);
      return found;
    }
    const folders = [
      ...(vscode.workspace.isTrusted ? workspaceScriptFolders() : []),
      ...(process.env.PATH ?? "").split(path.delimiter),
      ...(existsSync(this.completed) ? [path.join(this.environment, SCRIPTS)] : []),
    ];
    const searched = folders.filter((folder) => path.isAbsolute(folder)).join(path.delimiter);
    return (await which("warplens", { path: searched, nothrow: true })) ?? undefined;
  }

  /** Asks first, because the libraries are downloaded. Returns whether the program is now installed. */
  async offerSetUp(beforeInstalling?: () => Promise<void>): Promise<boolean> {
    const python = await this.findPython();
    const [plain, withCompiler] = ["Install", "Install with nvcc (500 MB)"];
    const question =
      "Install warplens into a private Python environment? Debugging .cu files needs nvcc too.";
    const choice = await vscode.window.showInformationMessage(question, plain, withCompiler);
    if (!choice) return false;
    await beforeInstalling?.();
    const options = {
      location: vscode.ProgressLocation.Notification,
      title: "Setting up warplens",
      cancellable: true,
    };
    return vscode.window.withProgress(options, async (progress, token) => {
      const abort = new AbortController();
      token.onCancellationRequested(() => abort.abort());
      try {
        await this.setUp(python, choice === withCompiler ? "[cuda]" : "", progress, abort.signal);
        return true;
      } catch (error) {
        if (abort.signal.aborted) return false;
        this.log.show(true);
        throw new Error(`Setting up warplens failed: ${(error as Error).message}`);
      }
    });
  }

  private async setUp(
    python: string,
    extras: string,
    progress: vscode.Progress<{ message: string }>,
    signal: AbortSignal,
  ) {
    const carried = this.context.extensionPath;
    const wheel = (await readdir(carried)).find((name) => name.endsWith(".whl"));
    if (!wheel) throw new Error("This build of the extension carries no wheel. Install warplens with pip.");

    progress.report({ message: "creating the environment" });
    await rm(this.environment, { recursive: true, force: true });
    await mkdir(this.environment, { recursive: true });
    await this.run(python, ["-m", "venv", this.environment], signal);
    const pip = ["-m", "pip", "install", "--disable-pip-version-check", path.join(carried, wheel) + extras];
    await this.run(path.join(this.environment, SCRIPTS, "python"), pip, signal, (line) => {
      const message = /^(Collecting [\w-]+|Installing)/.exec(line)?.[0].replace("Collecting", "fetching");
      if (message) progress.report({ message: message.toLowerCase() });
    });
    await writeFile(this.completed, "");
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
