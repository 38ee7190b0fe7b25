//! Some of a table's versions: `HEAD~2..HEAD`, `INITIAL,HEAD`, or `NEW`.

use crate::{Error, Result, VersionId};

/// A longer range would be mostly padding.
const MAX_BACK: u32 = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Point {
    /// So many versions before the latest.
    Head(u32),
    /// So many after the first.
    Initial(u32),
    Id(VersionId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    /// Those that came after the one that the step last read.
    New,
    List(Vec<Point>),
    /// Both ends included, the oldest first.
    Range(Point, Point),
}

impl Point {
    fn parse(text: &str) -> Option<Self> {
        let distance = |suffix: &str| match suffix.strip_prefix('~') {
            Some(digits) => digits.parse().ok().filter(|_| !digits.starts_with('+')),
            None => suffix.bytes().all(|byte| byte == b'^').then_some(suffix.len() as u32),
        };
        match (text.strip_prefix("HEAD"), text.strip_prefix("INITIAL")) {
            (Some(suffix), _) => distance(suffix).map(Point::Head),
            (_, Some(suffix)) => distance(suffix).map(Point::Initial),
            _ => (text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
                .then(|| Point::Id(text.to_owned())),
        }
    }

    /// It may lie outside the history.
    fn position(&self, history: &[VersionId]) -> Result<i64> {
        match self {
            Point::Head(back) => Ok(history.len() as i64 - 1 - i64::from(*back)),
            Point::Initial(forward) => Ok(i64::from(*forward)),
            Point::Id(id) => match history.iter().rposition(|version| version == id) {
                Some(position) => Ok(position as i64),
                None => Err(Error::step(format!("the table never had the version `{id}`"))),
            },
        }
    }
}

impl Span {
    pub fn parse(text: &str) -> Result<Self> {
        let span = match text.split_once("..") {
            _ if text == "NEW" => Some(Span::New),
            Some((first, last)) => {
                Point::parse(first).zip(Point::parse(last)).map(|(a, b)| Span::Range(a, b))
            }
            None => text.split(',').map(Point::parse).collect::<Option<_>>().map(Span::List),
        };
        match span {
            Some(Span::Range(Point::Head(back), Point::Head(_))) if back > MAX_BACK => {
                Err(Error::project(format!("`@{text}` goes back more than {MAX_BACK} versions"))
                    .hint("`INITIAL..HEAD` gives all that there are"))
            }
            Some(span) => Ok(span),
            None => Err(Error::project(format!("unknown versions `@{text}`")).hint(
                "use `HEAD`, `HEAD^`, `HEAD~2`, `INITIAL`, an id from `tablemill log TABLE --json`, `a,b`, `a..b` or `NEW`",
            )),
        }
    }

    /// How far back from the latest version it reaches; `u32::MAX` if that grows with the table's history.
    pub fn depth(&self) -> u32 {
        let back = |point: &Point| if let Point::Head(back) = point { *back } else { u32::MAX };
        match self {
            Span::New => u32::MAX,
            Span::List(points) => points.iter().map(back).max().unwrap_or_default(),
            Span::Range(first, last) => back(first).max(back(last)),
        }
    }

    pub fn is_single(&self) -> bool {
        matches!(self, Span::List(points) if points.len() == 1)
    }

    /// Whether it always has the same length, with gaps for versions that do not exist.
    pub fn is_padded(&self) -> bool {
        matches!(self, Span::List(_) | Span::Range(Point::Head(_), Point::Head(_)))
    }

    /// `history` has the oldest first, and `read` is the version that the step last read.
    pub fn choose<'a>(
        &self,
        history: &'a [VersionId],
        read: Option<&str>,
    ) -> Result<Vec<Option<&'a VersionId>>> {
        let end = history.len() as i64;
        let positions: Vec<i64> = match self {
            Span::New => {
                let seen = history.iter().rposition(|version| Some(version.as_str()) == read);
                (seen.map_or(0, |seen| seen as i64 + 1)..end).collect()
            }
            Span::List(points) => {
                points.iter().map(|point| point.position(history)).collect::<Result<_>>()?
            }
            Span::Range(first, last) => {
                let (first, last) = (first.position(history)?, last.position(history)?);
                (if self.is_padded() { first } else { first.max(0) }..=last.min(end - 1)).collect()
            }
        };
        Ok(positions.into_iter().map(|position| history.get(usize::try_from(position).ok()?)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(span: &str, history: &str, read: Option<&str>) -> String {
        let history: Vec<String> = history.chars().map(String::from).collect();
        let found = Span::parse(span).unwrap().choose(&history, read).unwrap();
        found.into_iter().map(|version| version.map_or("-", String::as_str)).collect()
    }

    #[test]
    fn spans_choose_versions() {
        for (span, expected) in [
            ("HEAD", "c"),
            ("HEAD^^", "a"),
            ("HEAD~3", "-"),
            ("INITIAL^", "b"),
            ("HEAD,INITIAL,INITIAL~7", "ca-"),
            ("HEAD~4..HEAD", "--abc"),
            ("INITIAL..HEAD^", "ab"),
            ("HEAD~9..INITIAL~9", "abc"),
            ("HEAD..HEAD~2", ""),
            ("NEW", "abc"),
        ] {
            assert_eq!(chosen(span, "abc", None), expected, "{span}");
        }
        assert_eq!(chosen("HEAD^..HEAD", "", None), "--");
        assert!(
            ["", "head", "HEAD~", "HEAD^~1", "NEW..HEAD", "HEAD,"]
                .iter()
                .all(|text| Span::parse(text).is_err())
        );
    }

    #[test]
    fn new_gives_each_version_once() {
        let (mut random, mut history, mut given) =
            (fastrand::Rng::with_seed(8), String::new(), String::new());
        for letter in ('\u{100}'..).take(300) {
            history.push(letter);
            if random.u8(..4) == 0 {
                given += &chosen("NEW", &history, given.chars().last().map(String::from).as_deref());
                assert_eq!(given, history);
            }
        }
    }
}
