//! Go templates and Sprig, compiled once and run under a budget.
