import * as vscode from "vscode";

/** Wraps an action so that its failure reaches the user as a message. */
export function showingErrors<Args extends unknown[], Result>(action: (...args: Args) => Promise<Result>) {
  return async (...args: Args): Promise<Result | undefined> => {
    try {
      return await action(...args);
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      // A notification turns `[text](command:…)` into a link, and messages quote the user's files.
      void vscode.window.showErrorMessage(message.replaceAll("](", "] ("));
      return undefined;
    }
  };
}
