format: 3
unsaved: []
env:
  id: space_envs:Sensors-v0
  kwargs: {}
  levels: 5
  history: 0
  native: true
  wrappers: []
  single: false
  mask_method: action_masks
  lives: null
  running_statistics: false
net:
  hidden:
  - 6
  activation: relu
  shrink: 0.5
  paper: false
  layer_norm: true
  conv:
  - - 2
    - 3
    - 2
  - strips
  module: null
optimizer:
  name: adam
  lr: 0.003
  weight_decay: 0.05
fit:
  k: 2
  steps_per_target: 3
  batch_size: 128
  gamma: 0.99
  engine: auto
  scale: true
  value_range: 10.0
  slack: 0.1
  average: 0.97
  anneal_steps: 20000
  advantage: 0.7
  n_step: 3
  hint_rows: 0
  cuda_graph: false
  target: average
  cut_returns: true
  batch_share: 0.125
  recency: 1.0
  huber: 0.0
  actor_rate: 1.0
  target_noise: 0.0
  n_step_from: 10000
  precision: float32
  method: null
  shorten: false
  actor_noise: 0.0
  saturation: 0.01
  pessimism: always
  sparse_inputs: false
  hindsight: 0.0
collect:
  steps: 24
  num_envs: 2
  epsilon: 0.1
  epsilon_steps: 5000
  hold: 1
  search: 32
  workers: auto
  timeout: 60.0
  max_epsilon: 1.0
  random_steps: 0
  novelty: 0.0
  cut_runaways: false
  early_hold: 1
buffer:
  capacity: null
eval:
  every: null
  episodes: 2
  max_steps: null
  env:
    id: null
    kwargs: {}
    wrappers: null
stop:
  steps: null
  iterations: 2
  minutes: null
  solved: true
  reward: null
  patience: null
data:
  path: null
  obs: null
  action: action
  reward: reward
  categorical: null
  decimal: null
  sheet: null
  reward_fn: null
  history: 0
  holdout: 0.1
  support: 0.3
  encoding: null
  mask: action_mask
  terminated: null
  truncated: null
  episode: null
  time: null
  period: null
  missing: refuse
  where: {}
  literal: false
  evidence: 2500
  shift: {}
  tag: null
  value: null
  time_format: null
  ensemble: 5
seed: 0
num_seeds: 1
device: cpu
threads: 1
run_dir: strips
init_from: null
checkpoint_seconds: 30.0
profile: false
actions: discrete
plant:
  track: {}
  given: []
  limits: {}
  weights: {}
  wear: 0.0
  penalty: 10.0
  max_move: null
  horizon: null
  margin: 1.0
  min_dwell: null
overlap: none
