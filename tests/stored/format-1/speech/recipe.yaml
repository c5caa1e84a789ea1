description: CTC, the adversarial head and reconstruction of every frame. Sized 
  for a CPU.
seed: 0
data:
  source:
  - US
  target:
  - CN
  batch_size: 1
  target_batch_size:
  max_seconds: 40.0
  workers: 0
  cache_megabytes: 512
  score_split: test
model:
  conv_channels: 3
  conv_width: 1
  stride: 1
  hidden_size: 2
  layers: 1
  residual: true
  dropout: 0.1
augment:
  speeds:
  - 0.9
  - 1.0
  - 1.1
  frequency_masks: 2
  frequency_mask_bins: 20
  time_masks: 2
  time_mask_fraction: 0.08
objectives:
  reduction: mean
  start: 0.5
  reconstruction:
    weight: 0.1
    kernel: gaussian
    layer: 1
  adversarial:
    weight: 2.0
    layer: 1
    hidden_size: 2
    ramp: true
    conditional: true
    skip_blanks: true
  self_training:
    weight: 0.0
    half_life_steps: 1000
    language_model: auto
    blank_penalty: 0.0
    min_confidence: 0.0
    max_disagreement: 1.0
adapt:
  weights: all
  top_layers: 6
  adapter_rank: 16
  front_end: false
  minutes: 60.0
  max_passes: 4.0
  batch_seconds: 10.0
  labelled_ratio: 1.0
  source_ratio: 0.15
  piece_seconds: 15.0
  held_out_minutes: 5.0
optimizer:
  name: adamw
  learning_rate: 0.004
  weight_decay: 0.05
  warmup: 0.1
  schedule: cosine
trainer:
  max_steps: 2
  accumulate: 1
  clip_norm: 1.0
  precision: '32'
  accelerator: cpu
  validate_every_steps: 2
  checkpoint_every_steps: 250
selection:
  rule: source-dev
  metric: ctc_loss
  patience:
  prefer_latest: false
logging:
  every_steps: 10
  wandb_project: speech-da
  sample_transcripts: 0
