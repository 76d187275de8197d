"""The program's side: its processes, their memory, and the sockets to them."""
