# The everyday keys, at their defaults. An edit here takes effect in `nfq train` and `load_config`.
# docs/keys.md lists the others, which may be added. Presets and the command line win over this.
env:
  id: null  # CartPole-v1 unless there is a log
net:
  hidden: null  # [48, 48] to [128, 128], by the task's size and kind
  activation: null  # relu, or tanh on a log whose steps all pay the same
optimizer:
  name: adam
  lr: null  # the optimizer's own default
fit:
  k: 25
  gamma: null  # 0.993, 0.99 for continuous actions, or from a plant's model
collect:
  epsilon: 0.1
stop:
  steps: null  # 100,000 if no budget is given
data:
  path: null
actions: auto  # or discrete, continuous, factored
seed: 0
num_seeds: 1
device: cpu
run_dir: null  # a new folder under runs/

# Later entries win over earlier ones. The first is the dataclasses in nfq/config/schema.py.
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
    dir: .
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
