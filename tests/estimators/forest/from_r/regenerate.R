# Generates three small data sets and stores the outputs of R's randomForest on them, so that the tests do not need R.
# Run it in this directory: Rscript regenerate.R (the stored files are from randomForest 4.7-1.1).
library(randomForest)
classes <- c("High", "Moderate", "Low")
n <- 1100
training_rows <- 1:800

sample_outcome <- function(high, moderate) {
  odds <- exp(cbind(high, moderate, 0))
  factor(apply(odds, 1, function(row) sample(classes, 1, prob = row)), classes)
}

set.seed(1)
dense <- data.frame(matrix(round(rnorm(n * 6), 2), n))
dense$y <- with(dense, sample_outcome(1.5 * X1 + X2 * X3 - 2, X2 - X4 - 0.8))
sparse <- data.frame(age = 18 + rpois(n, 4) * 3, priors = rnbinom(n, 0.7, mu = 2), felonies = rpois(n, 0.2),
                     matrix(rbinom(n * 5, 1, rep(c(0.3, 0.15, 0.05, 0.02, 0.01), each = n)), n))
sparse$y <- with(sparse, sample_outcome(0.3 * priors + X1 + (25 - age) / 8 - 2, 0.2 * priors + X2 - 1.2))
levels <- data.frame(district = factor(sample(letters[1:7], n, TRUE)), band = factor(sample(LETTERS[1:4], n, TRUE)),
                     priors = rpois(n, 3), flag = rbinom(n, 1, 0.3))
levels$y <- with(levels, sample_outcome(2 * (district %in% c("b", "e")) + 0.3 * priors - 3, 1.5 * (band == "C") + flag - 1.5))

for (name in c("dense", "sparse", "levels")) {
  data <- get(name)
  predictors <- data[names(data) != "y"]
  sizes <- c(High = 80, Moderate = 100, Low = 90)
  votes <- summaries <- NULL
  for (seed in 1:8) {
    set.seed(seed)
    forest <- randomForest(predictors[training_rows, ], data$y[training_rows], sampsize = sizes, importance = TRUE)
    if (seed <= 4) votes <- rbind(votes, data.frame(seed, round(500 * predict(forest, predictors[-training_rows, ], "prob"))))
    summaries <- rbind(summaries, c(leaves = mean(treesize(forest)), forest$confusion[, "class.error"],
                                    forest$importance[, "High"]))
  }
  write.csv(data, paste0(name, "_data.csv"), row.names = FALSE, quote = FALSE)
  write.csv(votes, paste0(name, "_votes.csv"), row.names = FALSE, quote = FALSE)
  write.csv(round(summaries, 5), paste0(name, "_summaries.csv"), row.names = FALSE, quote = FALSE)
}
