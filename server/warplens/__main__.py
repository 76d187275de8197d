from warplens.cli import main

main(prog_name="warplens")
