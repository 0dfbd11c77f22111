from .backend.cli import main

main(as_module=True)
