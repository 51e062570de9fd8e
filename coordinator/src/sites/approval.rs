//! Asks the stewards of all the sites that a script may need to approve it, and tells the analyst where each stands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fedra_common::protocol::udf::Opened;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result};
use fedra_dml::Opening;
use fedra_planner::SiteProfile;
use fedra_proto::unapproved::Status;
use fedra_proto::{OtherSite, Outline};
use futures_util::future::join_all;

use super::lineage::Allowance;
use super::link::{Link, Reached};
use super::reactor::Reactor;
use super::study::{Setting, Study, StudyBuilder};
use super::{JobEnv, Member, Survey};

/// Between two questions to the sites that have not approved. It grows by half each time.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Enough of a hash for a steward's commands.
const HASH_DIGITS: usize = 12;

/// Where a study stands at one site.
#[derive(Clone, PartialEq)]
enum Answer {
    /// The script opens nothing there.
    NotNeeded,
    Exempt,
    Approved,
    /// The site has been sent the study, and has refused the job so.
    Waiting(Error),
    /// Asking again will not help.
    Refused(Error),
    Unreachable(Error),
}

struct Inquiry<'a, 'e> {
    env: JobEnv<'e>,
    /// What the script's calls of `federated` may open.
    openings: &'a BTreeSet<Opening>,
    study: Arc<Study>,
    /// The sites that the job is known to need, whatever its script seems to say.
    needed: &'a [String],
    answers: BTreeMap<String, Answer>,
    /// The shapes of the data sets that the script may open, by site. They are asked for once a site needs the study.
    surveys: Option<BTreeMap<String, Survey>>,
}

/// Asks once, for a job that has met a site which has not approved it. `admitted` has the sites that it has a session
/// with, and whether by approval. Gives the refusal that ends the job.
pub(super) fn ask(
    env: JobEnv,
    builder: &StudyBuilder,
    study: Arc<Study>,
    reactor: &mut Reactor,
    admitted: BTreeMap<String, bool>,
    needed: &[String],
) -> Error {
    let answers = admitted.into_iter().map(|(name, needs_approval)| (name, Answer::admitted(needs_approval))).collect();
    let mut inquiry = Inquiry { env, openings: &builder.openings, study, needed, answers, surveys: None };
    if let Err(error) = inquiry.ask_all(reactor) {
        return error;
    }
    inquiry.report();
    let holdup = needed.iter().find_map(|name| Some(attributed(name, inquiry.answers.get(name)?.holdup()?)));
    match (inquiry.refusal(), holdup) {
        (Some(refusal), _) => refusal,
        (None, Some(waiting)) if waiting.kind == ErrorKind::Refused => {
            waiting.with_help("run it again once it is approved, or add `--wait` to wait for that")
        }
        (None, Some(unreachable)) => unreachable,
        (None, None) => {
            Error::new(ErrorKind::Refused, "the last approval came just after the job began").with_help("run it again")
        }
    }
}

/// Returns once every site that the script may need has approved it. Fails as soon as one has refused it for good.
pub fn wait(env: JobEnv, builder: &StudyBuilder) -> Result<()> {
    let study = Arc::new(builder.build(env.folder)?);
    let (mut inquiry, mut reactor) = (
        Inquiry { env, openings: &builder.openings, study, needed: &[], answers: BTreeMap::new(), surveys: None },
        Reactor::start()?,
    );
    let (mut pause, mut reported) = (FIRST_PAUSE, None);
    loop {
        inquiry.ask_all(&mut reactor)?;
        let (refusal, is_held_up) = (inquiry.refusal(), inquiry.answers.values().any(|it| it.holdup().is_some()));
        if (is_held_up || reported.is_some()) && reported.as_ref() != Some(&inquiry.answers) {
            inquiry.report();
            reported = Some(inquiry.answers.clone());
        }
        match refusal {
            Some(refusal) => return Err(refusal),
            None if !is_held_up => return Ok(()),
            None => reactor.watch(async { tokio::time::sleep(pause).await }, || env.cancel.check())?,
        }
        pause = (pause + pause / 2).min(LONGEST_PAUSE);
    }
}

impl Inquiry<'_, '_> {
    /// Asks the sites that may yet change their answer, all at once.
    fn ask_all(&mut self, reactor: &mut Reactor) -> Result<()> {
        let (mut sites, cancel) = (self.candidates()?, self.env.cancel);
        sites.retain(|name, _| self.answers.get(name).is_none_or(|answer| answer.holdup().is_some()));
        loop {
            let asking = join_all(sites.iter().map(|(name, member)| self.ask_one(name, member)));
            let answers = reactor.watch(asking, || cancel.check())?;
            for (name, answer) in Vec::from_iter(sites.keys().cloned()).into_iter().zip(answers) {
                if let Some(answer) = answer {
                    sites.remove(&name);
                    self.answers.insert(name, answer);
                }
            }
            if sites.is_empty() {
                return Ok(());
            }
            let candidates = self.candidates()?;
            self.surveys = Some(reactor.watch(self.survey(&candidates), || cancel.check())?);
        }
    }

    /// A site that does not answer is left out.
    async fn survey(&self, sites: &BTreeMap<String, Member>) -> BTreeMap<String, Survey> {
        let visits = sites.iter().map(async |(name, member)| {
            let is_wanted = |data_set: &str| self.may_open(name, data_set);
            Some((name.clone(), self.env.federation.visit(self.env.identity, name, member, is_wanted).await.ok()?))
        });
        join_all(visits).await.into_iter().flatten().collect()
    }

    fn setting(&self, site: &str) -> Setting {
        let (members, survey) = (&self.env.federation.members, |name: &str| self.surveys.as_ref()?.get(name));
        let outline = |(name, opened): (&String, &Result<Opened>)| {
            let own = survey(site).and_then(|own| own.data_sets.get(name)?.as_ref().ok());
            let outline = opened.as_ref().map(|Opened { shape, column_names, .. }| {
                let is_alike = own.is_some_and(|own| own.column_names == *column_names);
                Outline {
                    rows: Some(shape.rows as u64),
                    columns: if is_alike { Vec::new() } else { column_names.clone() },
                }
            });
            (name.clone(), outline.unwrap_or_default())
        };
        let other_sites = members.keys().filter(|name| *name != site).map(|name| OtherSite {
            name: name.clone(),
            is_known: survey(name).is_some(),
            data_sets: survey(name).iter().flat_map(|survey| &survey.data_sets).map(outline).collect(),
        });
        Setting {
            address: members.get(site).and_then(|member| member.address.clone()),
            other_sites: other_sites.collect(),
        }
    }

    /// The sites that some call of `federated` may reach.
    fn candidates(&self) -> Result<BTreeMap<String, Member>> {
        let federation = self.env.federation;
        let mut sites = self.needed.iter().map(|name| federation.find(name)).collect::<Result<BTreeMap<_, _>>>()?;
        for opening in self.openings {
            match opening {
                Opening::DataSet { sites: chosen, .. } => {
                    let members = federation.members.iter().filter(|(name, _)| is_among(name, chosen.as_deref()));
                    sites.extend(members.map(|(name, member)| (name.clone(), member.clone())));
                }
                // A wrong address is for the script to report, on its line.
                Opening::Addresses(addresses) => sites.extend(addresses.iter().filter_map(|it| self.site_at(it))),
            }
        }
        Ok(sites)
    }

    fn site_at(&self, address: &str) -> Option<(String, Member)> {
        self.env.federation.find(address.split_once('/')?.0).ok()
    }

    fn may_open(&self, site: &str, data_set: &str) -> bool {
        self.openings.iter().any(|opening| match opening {
            Opening::DataSet { name, sites } => {
                is_among(site, sites.as_deref()) && name.as_ref().is_none_or(|it| folded(it) == folded(data_set))
            }
            Opening::Addresses(_) => false,
        })
    }

    fn may_need(&self, site: &str, data_sets: &[String]) -> bool {
        let has_address_there = |opening: &Opening| match opening {
            Opening::DataSet { .. } => false,
            Opening::Addresses(addresses) => addresses.iter().filter_map(|it| self.site_at(it)).any(|it| it.0 == site),
        };
        self.needed.iter().any(|name| name == site)
            || data_sets.iter().any(|data_set| self.may_open(site, data_set))
            || self.openings.iter().any(has_address_there)
    }

    /// None if the site needs the study, and the others have not been surveyed yet.
    async fn ask_one(&self, name: &str, member: &Member) -> Option<Answer> {
        let (federation, hello) = (self.env.federation, self.env.identity.hello(name, &self.study));
        let (stream, unapproved) =
            match Link::connect(federation, member, hello, self.study.clone(), Allowance::new(0)).await {
                Ok(Reached::Unapproved(stream, unapproved)) => (stream, unapproved),
                Ok(Reached::Session(link)) => {
                    let needs_approval = link.welcome.needs_approval;
                    link.close().await;
                    return Some(Answer::admitted(needs_approval));
                }
                Err(error) => return Some(Answer::failed(error)),
            };
        // A site logs each study that it is sent, so one that has it is only asked how things stand.
        let answer = match (self.answers.get(name), unapproved.status()) {
            _ if !self.may_need(name, &unapproved.data_sets) => Some(Answer::NotNeeded),
            (Some(Answer::Waiting(refusal)), Status::Waiting) => Some(Answer::Waiting(refusal.clone())),
            (_, Status::NotAsked) if self.surveys.is_none() => None,
            (earlier, status) => {
                let refusal = stream.submit(&self.study, &unapproved, self.setting(name)).await;
                // A site that gives the same refusal and still has nothing waiting cannot keep the study, and says why.
                let is_final = status == Status::Rejected || earlier == Some(&Answer::Waiting(refusal.clone()));
                let waits = refusal.kind == ErrorKind::Refused && !is_final;
                return Some(if waits { Answer::Waiting(refusal) } else { Answer::failed(refusal) });
            }
        };
        stream.close().await;
        answer
    }

    fn refusal(&self) -> Option<Error> {
        self.answers.iter().find_map(|(name, answer)| match answer {
            Answer::Refused(refusal) => Some(attributed(name, refusal)),
            _ => None,
        })
    }

    /// Logs where the study stands at each site.
    fn report(&self) {
        let mut lines = format!("approval of {}:", &self.study.hash[..HASH_DIGITS]);
        for (name, answer) in &self.answers {
            let words = match answer {
                Answer::NotNeeded => continue,
                Answer::Exempt => "needs no approval",
                Answer::Approved => "approved",
                Answer::Waiting(_) => "not approved yet",
                Answer::Refused(error) | Answer::Unreachable(error) => &error.message,
            };
            lines.push('\n');
            lines += &format!("  site {name}: {words}").replace(char::is_control, " ");
        }
        self.env.log.line(format_args!("{lines}"));
    }
}

impl Answer {
    fn admitted(needs_approval: bool) -> Self {
        if needs_approval { Self::Approved } else { Self::Exempt }
    }

    fn failed(error: Error) -> Self {
        if error.kind == ErrorKind::Unavailable { Self::Unreachable(error) } else { Self::Refused(error) }
    }

    /// What keeps the job from running at the site, if anything does.
    fn holdup(&self) -> Option<&Error> {
        match self {
            Self::NotNeeded | Self::Exempt | Self::Approved => None,
            Self::Waiting(error) | Self::Refused(error) | Self::Unreachable(error) => Some(error),
        }
    }
}

/// With no list, every site is.
fn is_among(site: &str, sites: Option<&[String]>) -> bool {
    sites.is_none_or(|sites| sites.iter().any(|name| name == site))
}

fn attributed(site: &str, error: &Error) -> Error {
    SiteProfile::attribute_to(site, error.clone())
}
