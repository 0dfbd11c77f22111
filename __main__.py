"""The entry point of `python -m nerfsmith`, which is also how torchrun starts nerfsmith."""

from .backend.cli import main

main(as_module=True)
