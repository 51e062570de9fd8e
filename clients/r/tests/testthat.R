library(testthat)
library(fedra)

test_check("fedra")
