//! The verbs of booleans, numbers and strings. Each returns whether the verb applies to the type.

use super::{Printer, Spec};
use crate::Limit;
use crate::go::{binary_text, float, strconv, unicode, utf8};

/// Formatting a fraction takes this many steps, besides those for its digits.
const FLOAT_STEPS: usize = 4;

impl Printer<'_> {
    fn fill(&mut self, byte: u8, count: usize) {
        self.out.resize(self.out.len() + count, byte);
    }

    pub(super) fn pad(&mut self, text: &[u8]) -> Result<(), Limit> {
        self.pad_with(if self.spec.zero { b'0' } else { b' ' }, text)
    }

    fn pad_with(&mut self, filler: u8, text: &[u8]) -> Result<(), Limit> {
        self.reserve(text.len().max(self.spec.width))?;
        if self.spec.width == 0 {
            self.write(text);
            return Ok(());
        }
        self.budget.scan(text.len())?;
        let padding = self.spec.width.saturating_sub(utf8::count(text));
        if self.spec.minus {
            self.write(text);
            self.fill(b' ', padding);
        } else {
            self.fill(filler, padding);
            self.write(text);
        }
        Ok(())
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match self.spec {
            _ if is_negative => "-",
            Spec { plus: true, .. } => "+",
            Spec { space: true, .. } => " ",
            _ => "",
        }
    }

    pub(super) fn boolean(&mut self, flag: bool) -> Result<bool, Limit> {
        let applies = matches!(self.spec.verb, 't' | 'v');
        if applies {
            self.pad(if flag { b"true" } else { b"false" })?;
        }
        Ok(applies)
    }

    pub(super) fn integer(&mut self, number: i128, is_unsigned: bool) -> Result<bool, Limit> {
        let spec = self.spec;
        let magnitude = number.unsigned_abs() as u64;
        let sharp = |prefix: &'static str| if spec.sharp { prefix } else { "" };
        let character = u32::try_from(number).ok().and_then(char::from_u32);
        let encoded = || character.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        self.budget.spend(1)?;
        match spec.verb {
            'v' if spec.go_syntax && is_unsigned => self.digits(false, "0x", &format!("{magnitude:x}"))?,
            'v' | 'd' => self.digits(number < 0, "", itoa::Buffer::new().format(magnitude))?,
            'b' => self.digits(number < 0, sharp("0b"), &format!("{magnitude:b}"))?,
            'o' => self.digits(number < 0, "", &format!("{magnitude:o}"))?,
            'O' => self.digits(number < 0, "0o", &format!("{magnitude:o}"))?,
            'x' => self.digits(number < 0, sharp("0x"), &format!("{magnitude:x}"))?,
            'X' => self.digits(number < 0, sharp("0X"), &format!("{magnitude:X}"))?,
            'c' => self.pad(encoded().as_bytes())?,
            'q' => {
                let mut quoted = Vec::new();
                strconv::quote(&mut quoted, encoded().as_bytes(), b'\'', spec.plus);
                self.pad(&quoted)?;
            }
            'U' => {
                let digits = format!("{:04X}", number as u64);
                let zeros = "0".repeat(spec.precision.unwrap_or(0).saturating_sub(digits.len()));
                let shown = character.filter(|character| spec.sharp && unicode::is_print(*character));
                let shown = shown.map(|character| format!(" '{character}'")).unwrap_or_default();
                self.pad_with(b' ', format!("U+{zeros}{digits}{shown}").as_bytes())?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn digits(&mut self, is_negative: bool, prefix: &str, digits: &str) -> Result<(), Limit> {
        let spec = self.spec;
        let sign = self.sign(is_negative);
        let least_digits = match spec.precision {
            Some(0) if digits == "0" => return self.pad_with(b' ', b""),
            Some(precision) => precision,
            None if spec.zero && !spec.minus => spec.width.saturating_sub(sign.len()),
            None => 0,
        };
        let needs_octal_zero = spec.sharp && matches!(spec.verb, 'o' | 'O') && digits != "0";
        let zeros = least_digits.saturating_sub(digits.len()).max(needs_octal_zero.into());
        if sign.is_empty() && prefix.is_empty() && zeros == 0 {
            return self.pad_with(b' ', digits.as_bytes());
        }
        self.pad_with(b' ', [sign, prefix, &"0".repeat(zeros), digits].concat().as_bytes())
    }

    pub(super) fn float(&mut self, number: f64) -> Result<bool, Limit> {
        let spec = self.spec;
        let (verb, precision) = match spec.verb {
            'v' => (b'g', spec.precision),
            'b' | 'g' | 'G' | 'x' | 'X' => (spec.verb as u8, spec.precision),
            'e' | 'E' | 'f' | 'F' => (spec.verb as u8, spec.precision.or(Some(6))),
            _ => return Ok(false),
        };
        if !number.is_finite() {
            let sign = self.sign(number < 0.0);
            let sign = if sign.is_empty() && !number.is_nan() { "+" } else { sign };
            let name = if number.is_nan() { "NaN" } else { "Inf" };
            return self.pad_with(b' ', [sign, name].concat().as_bytes()).map(|()| true);
        }
        let mut digits = float::format_magnitude(number, verb, precision);
        if spec.sharp && verb != b'b' {
            digits = with_point(&digits, verb, precision);
        }
        self.budget.spend(
            FLOAT_STEPS + if precision.is_some() { 2 * digits.len().max(precision.unwrap_or(0)).min(1500) } else { 0 },
        )?;
        let sign = self.sign(number.is_sign_negative());
        let zeros = if spec.zero && !spec.minus { spec.width.saturating_sub(sign.len() + digits.len()) } else { 0 };
        if !sign.is_empty() || zeros > 0 {
            digits = [sign, &"0".repeat(zeros), &digits].concat();
        }
        self.pad_with(b' ', digits.as_bytes()).map(|()| true)
    }

    pub(super) fn complex(&mut self, real: f64, imaginary: f64) -> Result<bool, Limit> {
        if !"vbgGxXfFeE".contains(self.spec.verb) {
            return Ok(false);
        }
        self.write("(");
        self.float(real)?;
        let plus = std::mem::replace(&mut self.spec.plus, true);
        self.float(imaginary)?;
        self.spec.plus = plus;
        self.write("i)");
        Ok(true)
    }

    pub(super) fn text(&mut self, text: &[u8]) -> Result<bool, Limit> {
        match self.spec.verb {
            'v' if self.spec.go_syntax => self.quoted(text)?,
            'v' | 's' => self.plain_text(text)?,
            'q' => self.quoted(text)?,
            'x' | 'X' => self.hexadecimal(text)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// As many characters as the precision allows.
    fn truncated<'t>(&mut self, text: &'t [u8]) -> Result<&'t [u8], Limit> {
        let Some(precision) = self.spec.precision else { return Ok(text) };
        let length = utf8::runes(text).take(precision).map(|(_, bytes)| bytes.len()).sum();
        self.budget.scan(length)?;
        Ok(&text[..length])
    }

    pub(super) fn plain_text(&mut self, text: &[u8]) -> Result<(), Limit> {
        let text = self.truncated(text)?;
        self.pad(text)
    }

    fn quoted(&mut self, text: &[u8]) -> Result<(), Limit> {
        let text = self.truncated(text)?;
        let fits_backquotes = |rune: (char, &[u8])| {
            !(utf8::is_invalid(rune)
                || matches!(rune.0, '`' | '\u{FEFF}')
                || (rune.0.is_ascii_control() && rune.0 != '\t'))
        };
        if self.spec.sharp {
            self.budget.scan(text.len())?;
            if utf8::runes(text).all(fits_backquotes) {
                return self.pad(&[b"`", text, b"`"].concat());
            }
        }
        let mut quoted = Vec::with_capacity(text.len() + 2);
        strconv::quote_within(self.budget, &mut quoted, text, self.spec.plus)?;
        self.pad(&quoted)
    }

    fn hexadecimal(&mut self, text: &[u8]) -> Result<(), Limit> {
        let spec = self.spec;
        let text = &text[..spec.precision.unwrap_or(usize::MAX).min(text.len())];
        let length = text.len() * (2 + usize::from(spec.space) * (1 + 2 * usize::from(spec.sharp)));
        self.reserve(length)?;
        self.budget.scan(length)?;
        let mut digits = Vec::with_capacity(length + 2);
        for (index, byte) in text.iter().enumerate() {
            if spec.space && index > 0 {
                digits.push(b' ');
            }
            if spec.sharp && (spec.space || index == 0) {
                digits.extend_from_slice(b"0x");
            }
            digits.extend(binary_text::hex_pair(*byte));
        }
        if spec.verb == 'X' {
            digits.make_ascii_uppercase();
        }
        self.pad(&digits)
    }
}

/// The `#` flag: always a decimal point, and for `%g` and `%x` the trailing zeros.
fn with_point(number: &str, verb: u8, precision: Option<usize>) -> String {
    let markers = if verb.eq_ignore_ascii_case(&b'x') { ['p', 'P'] } else { ['e', 'E'] };
    let (mantissa, exponent) = number.split_at(number.find(markers).unwrap_or(number.len()));
    let wanted = if matches!(verb, b'g' | b'G' | b'x') { precision.unwrap_or(6) } else { 0 };
    let significant = mantissa.trim_start_matches(['0', '.']).chars().filter(|digit| *digit != '.').count();
    let zeros = wanted.saturating_sub(significant + usize::from(mantissa == "0"));
    let point = if mantissa.contains('.') { "" } else { "." };
    [mantissa, point, &"0".repeat(zeros), exponent].concat()
}
