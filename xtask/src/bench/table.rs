//! A table of ebprof's figures beside a peer's, printed row by row as they are measured.

/// What a figure counts. Less is better in each.
#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    /// A part of 1.
    Share,
    Count,
}

impl Unit {
    fn show(self, value: f64) -> String {
        let (scale, name) = match self {
            Self::Seconds if value.abs() < 1e-3 => (1e-6, "µs"),
            Self::Seconds if value.abs() < 1.0 => (1e-3, "ms"),
            Self::Seconds => (1.0, "s"),
            Self::Share => (0.01, "%"),
            Self::Count => return format!("{value:.0}"),
            Self::Bytes if value < 1e6 => (1e3, "kB"),
            Self::Bytes => (1e6, "MB"),
        };
        let value = value / scale;
        let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
        format!("{value:.decimals$} {name}")
    }
}

/// A table that has begun.
pub struct Table(());

impl Table {
    /// Prints the title and the column heads.
    pub fn begin(title: &str, peer: &str) -> Self {
        println!("\n{title}\n");
        print_cells(["case", "measure", "ebprof", peer, "ratio", "goal"]);
        Self(())
    }

    /// Prints ebprof's figure, the peer's and their ratio, and whether that is at most `goal`.
    pub fn row(
        &self,
        case: &str,
        measure: &str,
        unit: Unit,
        [ours, peers]: [f64; 2],
        goal: Option<f64>,
    ) {
        let ratio = ours / peers;
        let verdict =
            goal.map(|goal| format!("{goal:.2} {}", if ratio <= goal { "met" } else { "MISSED" }));
        let (ours, peers, ratio) = (unit.show(ours), unit.show(peers), format!("{ratio:.3}"));
        print_cells([
            case,
            measure,
            &ours,
            &peers,
            &ratio,
            &verdict.unwrap_or_default(),
        ]);
    }
}

fn print_cells([case, measure, ours, peers, ratio, goal]: [&str; 6]) {
    let line = format!("{case:<18} {measure:<22} {ours:>10} {peers:>10} {ratio:>7}  {goal}");
    println!("{}", line.trim_end());
}
