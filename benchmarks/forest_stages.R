# Times each stage of the paper's analysis for randomForest or ranger. forest.py calls it.
arguments <- commandArgs(TRUE)
tool <- arguments[1]
directory <- arguments[2]
tree_count <- as.integer(arguments[3])
data <- read.csv(file.path(directory, "data.csv"), stringsAsFactors = TRUE)
X <- data[names(data) != "y"]
y <- data$y
sample_sizes <- rep(min(table(y)), nlevels(y))
measure_seconds <- function(expression) system.time(expression)[["elapsed"]]

if (tool == "randomForest") {
  suppressMessages(library(randomForest))
  grow_forest <- function(importance) {
    randomForest(X, y, ntree = tree_count, sampsize = sample_sizes, importance = importance)
  }
  score_cases <- function(forest, X) predict(forest, X, "prob")
} else {
  library(ranger)
  # ranger's importance for one class is the mean of its casewise importances.
  grow_forest <- function(importance) {
    ranger(x = X, y = y, num.trees = tree_count, sample.fraction = sample_sizes / length(y),
           num.threads = parallel::detectCores(),
           importance = if (importance) "permutation" else "none", local.importance = importance, verbose = FALSE)
  }
  score_cases <- function(forest, X) predict(forest, X, num.threads = parallel::detectCores(), verbose = FALSE)
}

set.seed(1)
fit <- measure_seconds(first_forest <- grow_forest(FALSE))
importance <- measure_seconds(second_forest <- grow_forest(TRUE)) - fit
prediction <- measure_seconds(score_cases(first_forest, X))
if (tool == "randomForest") {
  new_cases <- read.csv(file.path(directory, "new.csv"))
  votes <- rbind(score_cases(first_forest, new_cases), score_cases(second_forest, new_cases))
  write.csv(votes, file.path(directory, "votes.csv"), row.names = FALSE)
}
cat(sprintf('{"fit": %f, "predict": %f, "importance": %f, "dependence": %f}\n', fit, prediction, importance, 51 * prediction))
