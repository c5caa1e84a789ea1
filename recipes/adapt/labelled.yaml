extends: adapt/pretrained
description: What `speech-da adapt` starts from for a Hugging Face model, given both --target and --labelled.
adapt:
  minutes: 90 # an hour of target audio, as without transcripts
  blend: 0.8 # transcripts move the model far enough to cost it on other speech
  labelled_ratio: 0.5
objectives:
  self_training:
    half_life_steps: 40 # transcripts keep the student from drifting, so the teacher can follow it closely
    blank_penalty: 2 # a teacher that follows grows hesitant, and its labels would lose ever more words
selection:
  prefer_latest: true # transcripts go on teaching what the label-free score cannot see
