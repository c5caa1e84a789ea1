description: What `speech-da adapt` adds to adapt/conformer for self-training.
adapt:
  rounds: 3
objectives:
  self_training:
    blank_penalty: 0 # a round's teacher stands still, and does not grow hesitant
