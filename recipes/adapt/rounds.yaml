description: What `speech-da adapt` adds to adapt/conformer for self-training.
adapt:
  rounds: 3
objectives:
  self_training:
    blank_penalty: 1 # or the language model drops the words that it dislikes, and the student learns to
