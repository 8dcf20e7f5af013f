"""Starting processes with the right environment, finding them again and ending them."""
