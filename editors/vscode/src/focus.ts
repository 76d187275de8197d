// The focused thread in the status bar. VS Code names no thread in the call stack when there is only one warp.
import * as vscode from "vscode";

interface Thread {
  id: number;
  name: string;
}

export function registerFocus(): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem("warplens.focus", vscode.StatusBarAlignment.Left);
  item.name = "Focused GPU thread";
  item.tooltip = "Focus another thread";
  item.command = "warplens.focusThread";
  const threads = new WeakMap<vscode.DebugSession, Thread[]>();

  function refresh(): void {
    const focused = vscode.debug.activeStackItem;
    const thread = focused && threads.get(focused.session)?.find(({ id }) => id === focused.threadId);
    if (!thread) return item.hide();
    item.text = `$(target) ${thread.name}`;
    item.show();
  }

  return [
    item,
    vscode.debug.onDidChangeActiveStackItem(refresh),
    vscode.debug.onDidTerminateDebugSession((session) => {
      threads.delete(session);
      refresh();
    }),
    // VS Code asks for the threads at every stop, and a thread's name has its warp's focused lane.
    vscode.debug.registerDebugAdapterTrackerFactory("ptx", {
      createDebugAdapterTracker: (session) => ({
        onDidSendMessage(message) {
          if (message.command !== "threads" || !message.success) return;
          threads.set(session, message.body.threads);
          refresh();
        },
      }),
    }),
  ];
}
