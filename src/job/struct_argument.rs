//! A struct that is written out as an argument, such as `Args { x: x, n: 4 }`.

use super::by_value::{MAX_VALUES, store};
use super::{Argument, Feature, Language};
use crate::expr::{Error, Expr, Kind, Result, Scope, suggestion};
use crate::tensor::{Element, Member, MemberKind, Struct};

/// No api passes more bytes than this by value.
const MAX_BYTES: usize = 1 << 20;

struct StructWriter<'s, 'a> {
    bytes: Vec<u8>,
    pointers: Vec<(usize, Argument)>,
    language: Language,
    scope: &'s mut Scope<'a>,
}

pub(super) fn of(
    expr: &Expr,
    name: &str,
    fields: &[(String, Expr)],
    language: Language,
    scope: &mut Scope,
) -> Result<Argument> {
    let structs = &scope.definitions().structs;
    let unknown = || Error::new(expr.span, format!("[structs] has no `{name}`{}", suggestion(name, structs.keys())));
    let record = structs.get(name).ok_or_else(unknown)?;
    if record.size > MAX_BYTES {
        return Err(Error::new(expr.span, format!("`{name}` is past the limit of 1 MiB for an argument")));
    }
    let mut writer = StructWriter { bytes: vec![0; record.size], pointers: Vec::new(), language, scope };
    writer.fields(record, fields, expr)?;
    let (StructWriter { bytes, pointers, .. }, element) = (writer, Element::Struct(record.clone()));
    Ok(match pointers.is_empty() {
        true => Argument::Value { element, count: 1, bytes },
        false => Argument::WithPointers { element, bytes, pointers },
    })
}

impl StructWriter<'_, '_> {
    fn fields(&mut self, record: &Struct, fields: &[(String, Expr)], expr: &Expr) -> Result<()> {
        let names = || record.members.iter().map(|member| &member.name);
        if let Some((field, value)) = fields.iter().find(|(field, _)| !names().any(|known| known == field)) {
            let message = format!("`{}` has no field `{field}`{}", record.name, suggestion(field, names()));
            return Err(Error::new(value.span, message));
        }
        for member in &record.members {
            let mut given = fields.iter().filter(|(field, _)| *field == member.name);
            let (Some((_, value)), None) = (given.next(), given.next()) else {
                return Err(Error::new(expr.span, format!("the field `{}` must be given once", member.name)));
            };
            self.member(member, value)?;
        }
        Ok(())
    }

    fn member(&mut self, member: &Member, value: &Expr) -> Result<()> {
        let count = member.items.unwrap_or(1);
        let miscounted = |given| Error::new(value.span, format!("`{}` takes {count} values, not {given}", member.name));
        if let MemberKind::Number(scalar) = member.kind {
            let array = self.scope.array(value)?;
            let values = self.scope.entries(&array, MAX_VALUES, value.span)?;
            if values.len() != count {
                return Err(miscounted(values.len()));
            }
            return store(&Element::Real(scalar).leaves()[0], &values, &mut self.bytes[member.offset..], value);
        }
        let items = match &value.kind {
            Kind::List(items) if member.items.is_some() => &items[..],
            _ => std::slice::from_ref(value),
        };
        if items.len() != count {
            return Err(miscounted(items.len()));
        }
        let offsets = (member.offset..).step_by(member.kind.size());
        offsets.zip(items).try_for_each(|(offset, item)| match &member.kind {
            MemberKind::Pointer(target) => self.pointer(&member.name, target.as_ref(), offset, item),
            MemberKind::Struct(inner) => self.nested(&member.name, inner, offset, item),
            MemberKind::Number(_) => Ok(()),
        })
    }

    fn pointer(&mut self, field: &str, target: Option<&Element>, offset: usize, given: &Expr) -> Result<()> {
        if let Some(reason) = self.language.lacks(Feature::StoredPointers) {
            return Err(Error::new(given.span, reason));
        }
        let pointer = Argument::pointer(given, self.language, self.scope)?;
        if let Some(((array, _), wanted)) = pointer.target().zip(target) {
            let name = &self.scope.definitions().arrays.keys()[array];
            let own = self.scope.layout(name)?.element;
            if own != *wanted && !wanted.is_byte() {
                let message = format!("the field `{field}` points to {wanted}, but `{name}` is an array of {own}");
                return Err(Error::new(given.span, message));
            }
        }
        self.pointers.push((offset, pointer));
        Ok(())
    }

    fn nested(&mut self, field: &str, inner: &Struct, offset: usize, given: &Expr) -> Result<()> {
        let (bytes, pointers) = match Argument::of(given, self.language, self.scope) {
            Ok(Argument::Value { element: Element::Struct(own), bytes, .. }) if *own == *inner => (bytes, Vec::new()),
            Ok(Argument::WithPointers { element: Element::Struct(own), bytes, pointers }) if *own == *inner => {
                (bytes, pointers)
            }
            Err(error) if matches!(given.kind, Kind::Struct(..) | Kind::Name(_)) => return Err(error),
            _ => return Err(Error::new(given.span, format!("the field `{field}` takes `{} {{ … }}`", inner.name))),
        };
        self.bytes[offset..][..bytes.len()].copy_from_slice(&bytes);
        self.pointers.extend(pointers.into_iter().map(|(within, pointer)| (offset + within, pointer)));
        Ok(())
    }
}
