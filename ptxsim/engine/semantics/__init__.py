"""What each instruction does, by family. Importing a module registers its emitters."""
