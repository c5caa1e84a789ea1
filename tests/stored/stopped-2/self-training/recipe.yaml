description: What `speech-da adapt` starts from for a model made by `speech-da 
  train`.
task: speech
seed: 0
data:
  source:
  - US
  target:
  - CN
  batch_size: 64
  target_batch_size:
  max_seconds: 30.0
  workers: 0
  cache_megabytes: 64
  disk_cache:
  match_lengths: false
  score_split: test
  untranscribed_speakers: 0.0
model:
  conv_channels: 3
  conv_width: 1
  stride: 1
  hidden_size: 2
  layers: 1
  residual: true
  dropout: 0.1
examples:
  labels: classes
  label_fraction: 1.0
  image_size: 16
  light_on_dark: false
  vocabulary: 5000
  weighting: tf-idf
  tasks: []
  tasks_from: mnist
  min_count: 2
  max_words: 40
classifier:
  network: mlp
  hidden_sizes:
  - 500
  dropout: 0.0
  input_dropout: 0.0
  ladder_noise: 0.3
  ladder_costs:
  - 1.0
  - 0.1
  msda_layers: 1
  msda_noise: 0.5
  svm_costs:
  - 0.01
  - 0.1
  - 1.0
  ridge_penalty: 2.0
  ridge_rounds: 10
augment:
  speeds:
  - 0.9
  - 1.0
  - 1.1
  telephone: 0.0
  joined: 0.0
  frequency_masks: 2
  frequency_mask_bins: 20
  time_masks: 2
  time_mask_fraction: 0.08
objectives:
  reduction: mean
  start: 0.0
  pretrain: 0.0
  reconstruction:
    weight: 0.0
    kernel: gaussian
    layer:
  adversarial:
    weight: 0.0
    layer:
    hidden_size: 256
    ramp: true
    conditional: true
    skip_blanks: true
  self_training:
    weight: 1.0
    half_life_steps: 1000
    language_model: none
    blank_penalty: 0.0
    min_confidence: 0.0
    max_disagreement: 0.2
adapt:
  weights: all
  top_layers: 1
  adapter_rank: 16
  front_end: false
  minutes: 120.0
  max_passes: 10.0
  blend: 1.0
  batch_seconds: 0.4
  labelled_ratio: 1.0
  source_ratio: 0.5
  piece_seconds: 15.0
  held_out_minutes: 5.0
  validations: 4
  vad: false
  match_bandwidth: true
  by_speaker: true
  rounds:
  admit_first: 0.75
  admit_last: 0.9
pooling:
  method: none
  structure: nested
  prior: gaussian
  variances:
  - 1.0
  learn_variances: true
  covariance: false
  feature_variances: []
  rounds: 8
  iterations: 20
  path:
  - 0.2
  - 0.8
  start: accent/no-adapt
  minutes:
  speakers: false
optimizer:
  name: adamw
  learning_rate: 0.0005
  objective_rate_factor: 1.0
  weight_decay: 0.0
  warmup: 0.1
  schedule: cosine
trainer:
  max_steps: 4
  accumulate: 1
  clip_norm: 1.0
  precision: '32'
  accelerator: cpu
  validate_every_steps: 1
  checkpoint_every_steps: 1
selection:
  rule: last
  metric: wer
  patience:
  prefer_latest: false
logging:
  every_steps: 10
  wandb_project: speech-da
  sample_transcripts: 0
compare:
  methods:
  - no-adapt
  - dann
  - dauto
  seeds: 1
  label_fractions: []
  minutes: []
  search: none
  lambdas:
  - 0.01
  - 0.1
  - 1.0
  mus:
  - 0.01
  - 0.1
  - 1.0
  trials: 20
