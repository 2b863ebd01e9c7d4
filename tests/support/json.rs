//! Reads the JSON report.

use serde_json::Value;

/// A JSON report.
#[derive(Debug)]
pub struct Json(pub Value);

impl Json {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap())
    }

    pub fn functions(&self) -> &[Value] {
        self.0["functions"].as_array().unwrap()
    }

    pub fn find(&self, name: &str) -> Option<&Value> {
        self.functions()
            .iter()
            .find(|function| function["name"] == name)
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        self.find(name).unwrap_or_else(|| {
            let names: Vec<_> = self
                .functions()
                .iter()
                .map(|function| &function["name"])
                .collect();
            panic!(
                "no {name} among {names:?}; warnings: {}",
                self.0["warnings"]
            )
        })
    }

    /// The samples of the first event.
    pub fn samples(&self) -> u64 {
        self.0["events"][0]["samples"].as_u64().unwrap()
    }

    /// The share of the first event's stacks that are whole.
    pub fn whole_share(&self) -> f64 {
        1.0 - self.0["events"][0]["incomplete_stacks"].as_f64().unwrap() / self.samples() as f64
    }

    /// The share of the first event's samples in a function's `self` or `total` column.
    #[track_caller]
    pub fn share(&self, name: &str, column: &str) -> f64 {
        self.function(name)[column][0].as_f64().unwrap() / self.samples() as f64
    }

    /// The calls of a function, which must be marked exact.
    #[track_caller]
    pub fn exact_calls(&self, name: &str) -> u64 {
        let function = self.function(name);
        assert_eq!(
            function["calls_exact"], true,
            "{function}; warnings: {}",
            self.0["warnings"]
        );
        function["calls"].as_u64().unwrap()
    }

    pub fn estimated_overhead_percent(&self) -> f64 {
        self.0["overhead"]["estimated_percent"].as_f64().unwrap()
    }

    pub fn warns(&self, words: &str) -> bool {
        self.0["warnings"].to_string().contains(words)
    }
}
