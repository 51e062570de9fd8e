\name{fedra_run}
\alias{fedra_run}
\alias{fedra_simulate}
\alias{fedra_connect}
\title{Run a Script at Simulated or Real Sites}
\description{
\code{fedra_simulate} stands for a site for each folder within a folder, and \code{fedra_connect} for the real sites behind
a coordinator. \code{fedra_run} runs a DML script at either, and shows what it prints.
}
\usage{
fedra_simulate(folder, secure_sums = FALSE)

fedra_connect(config = Sys.getenv("FEDRA_CONFIG"), wait = TRUE)

fedra_run(federation, script, arguments = list(), inputs = character())
}
\arguments{
  \item{folder}{a folder with a folder of data for each site.}
  \item{secure_sums}{whether the simulated sites release only their total.}
  \item{config}{the file with the coordinator's address and your certificates.}
  \item{wait}{whether a job waits until the stewards have approved it. If not, it leaves the script with them and fails.}
  \item{federation}{the result of \code{fedra_simulate} or \code{fedra_connect}.}
  \item{script}{the path of a DML file.}
  \item{arguments}{the values of the script's arguments, by name.}
  \item{inputs}{the relative paths of the files that the script reads.}
}
\details{
The \command{fedra} command must be on the \env{PATH}, or be named by \env{FEDRA_BINARY}. An interrupt cancels the job.

An error has the class \code{fedra_error}, and one of \code{fedra_script_error}, \code{fedra_usage_error},
\code{fedra_refused}, \code{fedra_unavailable} and \code{fedra_cancelled}.
}
\value{
\code{fedra_run} invisibly gives a list of the results that the script names with \code{output}. A table is a data frame
whose first column has the names of its rows, and the fit of a regression has the methods of \code{\link{fedra_fit}}.
}
\examples{
\dontrun{
sites <- fedra_simulate("sites", secure_sums = TRUE)
results <- fedra_run(sites, "study.dml")
results$table1
}
}
