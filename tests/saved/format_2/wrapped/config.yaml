format: 2
unsaved: []
env:
  id: Pendulum-v1
  kwargs: {}
  levels: 5
  history: 1
  native: true
  wrappers:
  - _target_: gymnasium.wrappers.ClipReward
    min_reward: -8
  single: false
  mask_method: action_masks
net:
  hidden:
  - 8
  - 8
  activation: relu
  shrink: 0.5
  paper: false
  layer_norm: true
optimizer:
  name: adam
  lr: 0.003
  weight_decay: 0.05
fit:
  k: 3
  steps_per_target: 4
  batch_size: 128
  gamma: 0.993
  engine: auto
  scale: true
  value_range: 10.0
  slack: 0.1
  average: 0.95
  anneal_steps: 8000
  advantage: 0.7
  n_step: 3
  hint_rows: 0
  cuda_graph: false
  target: average
  cut_returns: true
  batch_share: 0.0625
collect:
  steps: 40
  num_envs: 4
  epsilon: 0.1
  epsilon_steps: 1500
  hold: 4
  search: 32
  workers: 0
  timeout: 60.0
buffer:
  capacity: null
eval:
  every: null
  episodes: 1
  max_steps: null
  env:
    id: null
    kwargs: {}
    wrappers: []
stop:
  steps: null
  iterations: 2
  minutes: null
  solved: true
  reward: null
  patience: 9
data:
  path: null
  obs: null
  action: action
  reward: reward
  categorical: null
  decimal: null
  sheet: null
  reward_fn: null
  history: 1
  holdout: 0.1
  support: 0.3
  encoding: null
  mask: action_mask
seed: 0
num_seeds: 1
device: cpu
threads: 1
run_dir: wrapped
init_from: null
checkpoint_seconds: 30.0
profile: false
actions: discrete
