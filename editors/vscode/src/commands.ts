// The commands of the palette and the menus.
import { readFile } from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import { showingErrors } from "./errors";
import type { Installation } from "./installation";
import type { Server } from "./server";

const SUMMARY_SCHEME = "warplens-summary";

/** The clicked file, the active tab's (which may be too large or binary to be an editor), or one that the user picks. */
async function chooseTrace(clicked?: vscode.Uri): Promise<vscode.Uri | undefined> {
  const tab = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  const active =
    tab instanceof vscode.TabInputText || tab instanceof vscode.TabInputCustom ? tab.uri : undefined;
  return clicked ?? active ?? (await vscode.window.showOpenDialog({ title: "Which trace?" }))?.[0];
}

async function focusThread(): Promise<void> {
  const session = vscode.debug.activeDebugSession;
  if (session?.type !== "ptx") throw new Error("No kernel is being debugged.");
  const thread = await vscode.window.showInputBox({ title: "Focus thread", placeHolder: "block 1 thread 5" });
  if (thread) await session.customRequest("evaluate", { expression: `focus ${thread}`, context: "repl" });
}

export function registerCommands(server: Server, installation: Installation): vscode.Disposable[] {
  const summaries = new Map<string, string>();
  const summaryChanged = new vscode.EventEmitter<vscode.Uri>();

  const commands: Record<string, (clicked?: vscode.Uri) => Promise<unknown>> = {
    focusThread,
    restart: () => server.restart(),
    async setUp() {
      if (await installation.offerSetUp(() => server.stop())) await server.restart();
    },
    async normalizeFile() {
      await server.require();
      await vscode.commands.executeCommand("editor.action.sourceAction", {
        kind: "source.normalize",
        apply: "ifSingle",
      });
    },
    async showSummary(clicked) {
      const trace = await chooseTrace(clicked);
      if (!trace) return;
      const { markdown } = await server.execute<{ markdown: string }>(
        "warplens.traceSummary",
        trace.toString(),
      );
      const page = vscode.Uri.from({ scheme: SUMMARY_SCHEME, path: `${trace.path}.md` });
      summaries.set(page.path, markdown);
      summaryChanged.fire(page);
      await vscode.commands.executeCommand("markdown.showPreviewToSide", page);
    },
    async showTimeline(clicked) {
      const trace = await chooseTrace(clicked);
      if (!trace) return;
      const page = await server.execute<{ path: string }>("warplens.traceTimeline", trace.toString());
      const title = `Timeline of ${path.basename(trace.fsPath)}`;
      const options = { enableScripts: true, retainContextWhenHidden: true, localResourceRoots: [] };
      const panel = vscode.window.createWebviewPanel(
        "warplens.timeline",
        title,
        vscode.ViewColumn.Active,
        options,
      );
      panel.webview.html = await readFile(page.path, "utf8");
    },
  };

  return [
    summaryChanged,
    vscode.workspace.registerTextDocumentContentProvider(SUMMARY_SCHEME, {
      onDidChange: summaryChanged.event,
      provideTextDocumentContent: (uri) => summaries.get(uri.path),
    }),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`warplens.${name}`, showingErrors(run)),
    ),
  ];
}
