//! A GPU from its name or its description.

use std::str::FromStr;

use custack_model::Arch;

use super::Gpu;

/// Words of a product's name that change neither its multiprocessors nor its memory.
const FILLERS: &str = "nvidia geforce tesla jetson gpu generation blackwell workstation server edition \
    sxm sxm2 sxm3 sxm4 sxm5 hbm2 hbm2e hbm3 hbm3e";
/// From this architecture on, a model's PCIe card has fewer multiprocessors than its SXM module.
const FIRST_WITH_SMALLER_PCIE: u16 = 90;
const MAX_SUGGESTIONS: usize = 4;

/// A text that is neither a known GPU nor a description of one.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.message())]
pub struct ParseGpuError {
    similar: Vec<&'static str>,
}

impl ParseGpuError {
    fn message(&self) -> String {
        let similar =
            if self.similar.is_empty() { String::new() } else { format!(" (it knows {})", self.similar.join(", ")) };
        format!(
            "custack does not know this GPU{similar}; describe it by its architecture, multiprocessors and memory, \
            as in 'sm_86, 38 SMs, 8 GB'"
        )
    }
}

impl FromStr for Gpu {
    type Err = ParseGpuError;

    /// Takes a name in any case and spacing, also as `nvidia-smi` prints it, or a text such as `sm_86, 38 SMs, 8 GB`.
    fn from_str(text: &str) -> Result<Self, ParseGpuError> {
        let typed = Words::of(text);
        let known = || Self::ALL.iter().copied().find(|gpu| typed.names(gpu));
        typed.described().or_else(known).ok_or_else(|| ParseGpuError { similar: typed.similar() })
    }
}

/// A text in lower case, with its quantities taken out.
struct Words {
    model: Vec<String>,
    multiprocessors: Option<u16>,
    gigabytes: Option<u16>,
}

impl Words {
    fn of(text: &str) -> Self {
        let text = text.to_lowercase().replace("mobile", "laptop");
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '.');
        let mut model: Vec<_> = words
            .filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|it| it == *word))
            .map(Into::into)
            .collect();
        let multiprocessors = take_quantity(&mut model, &["sms", "multiprocessors"]);
        let gigabytes = take_quantity(&mut model, &["gb", "gib"]);
        Self { model, multiprocessors, gigabytes }
    }

    /// Every word must fit: an RTX 3060 Ti is no RTX 3060, and an RTX 3080 with 12 GB has more multiprocessors too.
    fn names(&self, gpu: &Gpu) -> bool {
        let known = Self::of(gpu.name);
        let counts = |word: &&String| *word != "pcie" || gpu.sm >= FIRST_WITH_SMALLER_PCIE;
        self.model.iter().filter(counts).map(String::as_str).collect::<String>() == known.model.concat()
            && self.multiprocessors.is_none_or(|count| u64::from(count) == gpu.multiprocessors)
            && self.gigabytes.is_none_or(|size| u64::from(size) == gpu.memory_gib || Some(size) == known.gigabytes)
    }

    fn described(&self) -> Option<Gpu> {
        Some(Gpu {
            name: "custom GPU",
            sm: self.model.concat().parse::<Arch>().ok()?.sm,
            multiprocessors: self.multiprocessors?.into(),
            memory_gib: self.gigabytes?.into(),
        })
    }

    /// The GPUs that share the model's number.
    fn similar(&self) -> Vec<&'static str> {
        let number = |model: &[String]| model.concat().replace(|letter: char| !letter.is_ascii_digit(), "");
        let names = Gpu::ALL.iter().map(|gpu| gpu.name);
        names.filter(|name| number(&Self::of(name).model) == number(&self.model)).take(MAX_SUGGESTIONS).collect()
    }
}

/// Removes a positive number with one of these units, written as one word or as two.
fn take_quantity(words: &mut Vec<String>, units: &[&str]) -> Option<u16> {
    let spans = (0..words.len()).flat_map(|start| [start..start + 1, start..start + 2]);
    let (span, number) = spans.into_iter().find_map(|span| {
        let text = words.get(span.clone())?.concat();
        let digits = units.iter().find_map(|unit| text.strip_suffix(unit))?;
        // In `3080 12gb`, the first word is no part of the size.
        let is_whole = span.len() == 1 || digits == words[span.start];
        Some((span, digits.parse().ok().filter(|&number| is_whole && number > 0)?))
    })?;
    words.drain(span);
    Some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_as_people_and_tools_write_them() {
        for (text, name) in [
            ("rtx4090", "RTX 4090"),
            ("NVIDIA A100-SXM4-80GB", "A100"),
            ("NVIDIA A100-PCIE-40GB", "A100 40GB"),
            ("NVIDIA H100 80GB HBM3", "H100"),
            ("NVIDIA H100 PCIe", "H100 PCIe"),
            ("NVIDIA GH200 480GB", "GH200 480GB"),
            ("NVIDIA GeForce RTX 4090 Laptop GPU", "RTX 4090 Laptop"),
            ("Tesla V100 16 GB", "V100 16GB"),
            ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada"),
        ] {
            assert_eq!(text.parse::<Gpu>().map(|gpu| gpu.name), Ok(name));
        }
        Gpu::ALL.iter().for_each(|gpu| assert_eq!(gpu.name.parse(), Ok(*gpu)));
    }

    #[test]
    fn one_gpu_is_never_taken_for_another() {
        for text in ["", "A1000", "RTX 3080 12GB", "RTX 3070 Laptop", "H800 PCIe", "RTX 2080 SUPER", "sm_86, 8 GB"] {
            assert!(text.parse::<Gpu>().is_err(), "{text}");
        }
        assert!("3060".parse::<Gpu>().unwrap_err().to_string().contains("RTX 3060, RTX 3060 Ti"));
    }

    #[test]
    fn a_description_costs_what_the_named_gpu_does() {
        let named: Gpu = "RTX 3060 Ti".parse().unwrap();
        for text in ["sm_86, 38 SMs, 8 GB", "8GiB 38sms 8.6"] {
            assert_eq!(text.parse(), Ok(Gpu { name: "custom GPU", ..named }));
        }
    }
}
