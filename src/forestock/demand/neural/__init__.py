"""DeepAR, Seq2Seq, Informer, MedFac and Chronos-2. Only a fit or a forecast imports torch.

`model` is the way in for the four networks. It draws `windows` of the history, has `running` train a `network` on them,
and turns that network's answers into `ranges`. `pretrained` is the way in for Chronos-2, whose weights
come from the `hub`.
"""
