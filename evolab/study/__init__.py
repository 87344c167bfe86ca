"""Study files, protocols, trials, the store and the executors."""
