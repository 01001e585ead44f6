"""The model that a fit leaves behind: how it reads states, predicts, describes itself and is saved."""
