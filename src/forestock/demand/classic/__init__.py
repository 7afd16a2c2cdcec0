"""The models of the two fuel studies, as published: unified regressors on a sliding window, and the depot network."""
