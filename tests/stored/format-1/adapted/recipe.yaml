description: What `speech-da adapt` starts from for a Hugging Face model.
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
  score_split: test
model:
  conv_channels: 128
  conv_width: 11
  stride: 3
  hidden_size: 96
  layers: 3
  residual: true
  dropout: 0.1
augment:
  speeds:
  - 1.0
  frequency_masks: 2
  frequency_mask_bins: 64
  time_masks: 4
  time_mask_fraction: 0.04
objectives:
  reduction: mean
  start: 0.0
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
    weight: 0.0
    half_life_steps: 1000
    language_model: auto
    blank_penalty: 0.0
    min_confidence: 0.0
    max_disagreement: 0.2
adapt:
  weights: adapters
  top_layers: 6
  adapter_rank: 1
  front_end: false
  minutes: 60.0
  max_passes: 4.0
  batch_seconds: 0.2
  labelled_ratio: 1.0
  source_ratio: 0.15
  piece_seconds: 15.0
  held_out_minutes: 5.0
optimizer:
  name: adamw
  learning_rate: 5e-05
  weight_decay: 0.0
  warmup: 0.1
  schedule: cosine
trainer:
  max_steps: 2
  accumulate: 1
  clip_norm: 1.0
  precision: '32'
  accelerator: cpu
  validate_every_steps: 2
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
