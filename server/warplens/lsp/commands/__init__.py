"""The commands that `methods.COMMANDS` lists: async functions of the server and the client's arguments."""
