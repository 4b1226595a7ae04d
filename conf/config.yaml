# The defaults are the dataclasses in nfq/config/schema.py. Later entries win over earlier ones.
defaults:
  - defaults
  - _self_
  - preset: null
  - net: null
  - optimizer: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: default

# nfq makes and guards the run folders itself.
hydra:
  run:
    dir: .
  sweep:
    subdir: .
  output_subdir: null
  job:
    name: nfq
  help:
    app_name: nfq train
    template: |
      usage: nfq train [KEY=VALUE ...] [-m] [--cfg job] [--config-dir DIR]

      Train a controller. With no arguments, solve CartPole-v1.

      Choose a group by name, as in preset=book, or by a path, as in preset=mine.yaml:

      $APP_CONFIG_GROUPS
      Set any key, as in fit.k=40. A null is filled in from the other keys: see docs/keys.md.

      $CONFIG
      -m sweeps over lists such as fit.k=10,40. --hydra-help lists Hydra's other flags.
