"""DeepAR, Seq2Seq, Informer, MedFac and Chronos-2. Only a fit or a forecast imports torch."""
