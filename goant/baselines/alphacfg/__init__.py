"""AlphaCFG: tree search over a grammar, guided by a Tree-LSTM trained during the run."""
