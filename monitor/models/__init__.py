"""The neural networks: our own backbones, users' models, the witness, and the training loop.

A new model format goes in `adapters/`, and is listed in `adapters/specs.py`. A new self-supervised
task goes in `tasks/`, and is listed in `TASKS` in `tasks/__init__.py`. A new backbone is listed in
`BACKBONES` in `backbones.py`.
"""
