//! The options of every command that prices calls or prints a table.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use jiff::civil::Date;

use crate::pricing::Prices;
use crate::report::Format;

#[derive(Args, Clone, Debug, Default)]
pub struct PriceArgs {
    /// A TOML file of prices, which go before the built-in ones
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// Price every call as on this day (YYYY-MM-DD), not on the day that it was made
    #[arg(long, value_name = "DATE")]
    price_date: Option<Date>,
}

impl PriceArgs {
    pub fn load(&self) -> Result<Prices> {
        Ok(Prices::load(self.prices.as_deref(), self.price_date)?)
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct TableArgs {
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub prices: PriceArgs,
}

/// The formats of a command that can also write a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum PageFormat {
    Table,
    Markdown,
    Csv,
    Json,
    Html,
}

impl PageFormat {
    /// `None` for a page.
    pub fn of_tables(self) -> Option<Format> {
        match self {
            Self::Table => Some(Format::Table),
            Self::Markdown => Some(Format::Markdown),
            Self::Csv => Some(Format::Csv),
            Self::Json => Some(Format::Json),
            Self::Html => None,
        }
    }
}
