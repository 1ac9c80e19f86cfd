//! The arguments that the commands which analyse code share.

use std::path::PathBuf;

use custack_analysis::{Gpu, MAX_LIMIT, Settings};
use custack_model::names::{self, Pattern};
use custack_model::{Arch, Claim, Fact};
use custack_report::policy::config::Bytes;
use custack_report::policy::{Config, config};

use super::error::Error;

/// The files to read.
#[derive(clap::Args)]
pub struct Inputs {
    /// Cubins, fatbins, objects, executables, libraries, wheels, PTX, build logs, folders of these, or - for stdin
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
}

/// Which code to look at, and what the user knows about it.
#[derive(clap::Args)]
pub struct SharedArgs {
    /// Only the kernels that match: a mangled symbol, a glob, or the end of a qualified name
    #[arg(long, value_name = "PATTERN")]
    kernel: Vec<Pattern>,
    /// Only the code that a GPU of this architecture runs, such as sm_90
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// List every kernel, also those with no finding
    #[arg(long)]
    all: bool,
    /// Show names whole, with their template arguments and parameters
    #[arg(long)]
    full_names: bool,
    /// The GPU to choose the code and give memory costs for, such as H100 or 'sm_86, 38 SMs, 8 GB' [default: all code, on typical GPUs]
    #[arg(long, value_name = "NAME")]
    gpu: Option<Gpu>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    facts: FactArgs,
}

/// Which `custack.toml` to read.
#[derive(clap::Args)]
pub struct ConfigArgs {
    /// The project's settings [default: $CUSTACK_CONFIG, or the nearest custack.toml in the working folder or above it]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no custack.toml
    #[arg(long)]
    no_config: bool,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config, Error> {
        let found = || config::find(&std::env::current_dir().ok()?);
        let in_environment = std::env::var_os("CUSTACK_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = self.config.clone().or(in_environment).or_else(found).filter(|_| !self.no_config);
        path.map_or(Ok(Config::default()), |path| Ok(Config::load(&path)?))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "What you know of the program")]
struct FactArgs {
    /// Each function that NAME matches is on the stack at most N times at once
    #[arg(long, value_name = "NAME=N", value_parser = depth)]
    depth: Vec<(Pattern, u64)>,
    /// The functions that NAME matches, such as a method's overrides, are on the stack at most N times in all
    #[arg(long, value_name = "NAME=N", value_parser = depth)]
    nesting: Vec<(Pattern, u64)>,
    /// One call of NAME takes at most BYTES with alloca
    #[arg(long, value_name = "NAME=BYTES", value_parser = named_bytes)]
    alloca: Vec<(Pattern, u64)>,
    /// NAME, which is not in the input, needs at most BYTES with all that it calls
    #[arg(long, value_name = "NAME=BYTES", value_parser = named_bytes)]
    frame: Vec<(Pattern, u64)>,
    /// The calls that CALLER makes through pointers go only to these functions
    #[arg(long, value_name = "CALLER=TARGET,...", value_parser = targets)]
    calls: Vec<(Pattern, Vec<Pattern>)>,
    /// The function pointers in the variable NAME are never written
    #[arg(long, value_name = "NAME")]
    const_table: Vec<Pattern>,
    /// The stack limit that the program sets [default: 1024]
    #[arg(long, value_name = "BYTES", value_parser = stack_limit)]
    stack_limit: Option<u64>,
}

impl SharedArgs {
    /// The settings of the command line and of `custack.toml` together.
    pub fn settings(&self) -> Result<Settings, Error> {
        Ok(self.settings_with(&self.config()?))
    }

    pub fn config(&self) -> Result<Config, Error> {
        self.config.load()
    }

    /// Where the two differ, the command line holds.
    pub fn settings_with(&self, config: &Config) -> Settings {
        let FactArgs { depth, nesting, alloca, frame, calls, const_table, stack_limit } = &self.facts;
        let mut facts = config.facts();
        let numbers = [
            (depth, Claim::Depth as fn(u64) -> Claim),
            (nesting, Claim::Nesting),
            (alloca, Claim::Alloca),
            (frame, Claim::Frame),
        ];
        for (flags, claim) in numbers {
            facts.extend(flags.iter().map(|(name, number)| Fact::stated(name.clone(), claim(*number))));
        }
        facts.extend(calls.iter().map(|(name, targets)| Fact::stated(name.clone(), Claim::Calls(targets.clone()))));
        facts.extend(const_table.iter().map(|name| Fact::stated(name.clone(), Claim::ConstTable)));
        Settings {
            archs: self.arch.clone(),
            kernels: self.kernel.clone(),
            facts: facts.into_iter().collect(),
            stack_limit: stack_limit.or(config.stack_limit()),
            gpu: self.gpu.or(config.gpu),
            only_for_gpu: self.gpu.is_some(),
            all: self.all,
            full_names: self.full_names,
            ..Settings::default()
        }
    }
}

fn pattern(text: &str) -> Result<Pattern, String> {
    text.trim().parse::<Pattern>().map_err(|error| error.to_string())
}

/// Splits at the last `=`, since `operator==` is a name too.
fn named(text: &str) -> Result<(Pattern, &str), String> {
    let (name, value) = text.rsplit_once('=').ok_or("it has no `=`")?;
    Ok((pattern(name)?, value.trim()))
}

/// A size, such as `8192`, `8K` or `0x2000`.
pub fn bytes(text: &str) -> Result<u64, String> {
    text.parse().map(|Bytes(bytes)| bytes).map_err(|error| error.to_string())
}

/// A size that the driver accepts as a stack limit.
pub fn stack_limit(text: &str) -> Result<u64, String> {
    Some(bytes(text)?).filter(|&limit| limit <= MAX_LIMIT).ok_or(format!("the driver allows at most {MAX_LIMIT} bytes"))
}

fn named_bytes(text: &str) -> Result<(Pattern, u64), String> {
    let (name, value) = named(text)?;
    Ok((name, bytes(value)?))
}

fn depth(text: &str) -> Result<(Pattern, u64), String> {
    let (name, value) = named(text)?;
    match value.parse::<u32>() {
        Ok(0) => Err("a function that is called has depth 1 or more".into()),
        Ok(depth) => Ok((name, depth.into())),
        Err(_) => Err(format!("the value must be a whole number, up to {}", u32::MAX)),
    }
}

fn targets(text: &str) -> Result<(Pattern, Vec<Pattern>), String> {
    let (caller, targets) = named(text)?;
    let mut targets = names::items(targets);
    targets.pop_if(|last| last.is_empty());
    Ok((caller, targets.into_iter().map(pattern).collect::<Result<_, _>>()?))
}
