//! Writes a template again, with each operation on a value as a call of one of our filters.
//!
//! `{{ m.content | trim + '!' }}` becomes `{{ m|item("content")|filter("trim")|operator("+", "!") }}`. Each tag stays
//! on its line, so that errors name the original's.

use minijinja::machinery::ast::{BinOpKind, Call, CallArg, CompareOpKind, Expr, Macro, Stmt, UnaryOpKind};
use minijinja::machinery::{Span, parse};

use super::source::{WHITESPACE, prepare};
use super::{Result, invalid};

pub(super) fn rewrite(template: &str) -> Result<String> {
    let source = prepare(template)?;
    let mut writer = Writer { source: &source, text: String::new(), line: 1, can_break: false };
    writer.statement(&parse(&source, "template", Default::default(), WHITESPACE)?)?;
    Ok(writer.text)
}

struct Writer<'a> {
    source: &'a str,
    text: String,
    line: u16,
    /// Whether the innermost block is a loop. minijinja would not close another on its way out.
    can_break: bool,
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn list(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().map(|part| part + ", ").collect()
}

/// What is assigned to.
fn target(expression: &Expr) -> String {
    match expression {
        Expr::List(names) => format!("({})", list(names.items.iter().map(target))),
        Expr::GetAttr(field) => format!("{}.{}", target(&field.expr), field.name),
        Expr::Var(variable) => variable.id.into(),
        _ => String::new(),
    }
}

impl Writer<'_> {
    fn tag(&mut self, [open, close]: [&str; 2], span: Span, contents: &str) {
        let lines = span.start_line.saturating_sub(self.line);
        self.line += lines;
        self.text.extend([open, &"\n".repeat(lines.into()), contents, close]);
    }

    fn block(&mut self, span: Span, head: &str, body: &[Stmt]) -> Result<()> {
        self.tag(["{% ", " %}"], span, head);
        body.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Stmt) -> Result<()> {
        let (span, head, body, otherwise): (_, String, &[Stmt], &[Stmt]) = match statement {
            Stmt::Template(template) => {
                return template.children.iter().try_for_each(|one| self.statement(one));
            }
            Stmt::EmitRaw(raw) => {
                self.tag(["{{ ", " }}"], raw.span(), &quote(raw.raw));
                return Ok(());
            }
            Stmt::EmitExpr(emit) => {
                self.tag(["{{ ", " }}"], emit.span(), &self.value(&emit.expr));
                return Ok(());
            }
            Stmt::Break(_) | Stmt::Continue(_) if !self.can_break => {
                return Err(invalid(
                    "`break` or `continue` inside a `with`, `set` or `filter` block is not supported",
                ));
            }
            Stmt::Break(tag) => return self.block(tag.span(), "break", &[]),
            Stmt::Continue(tag) => return self.block(tag.span(), "continue", &[]),
            Stmt::Set(set) => {
                self.mention(set.span(), &target(&set.target))?;
                let check = if matches!(set.target, Expr::Var(_)) { "" } else { "|weighed" };
                let head = format!("set {} = {}{check}", target(&set.target), self.value(&set.expr));
                return self.block(set.span(), &head, &[]);
            }
            Stmt::IfCond(first) => {
                let (mut branch, mut word) = (first, "if");
                loop {
                    self.block(
                        branch.span(),
                        &format!("{word} {}", self.value(&branch.expr)),
                        &branch.true_body,
                    )?;
                    let [Stmt::IfCond(next)] = &branch.false_body[..] else { break };
                    (branch, word) = (next, "elif");
                }
                self.block(branch.span(), "else", &branch.false_body)?;
                return self.block(branch.span(), "endif", &[]);
            }
            Stmt::ForLoop(each) => {
                let filter = each.filter_expr.iter().map(|test| format!(" if {}", self.value(test)));
                let tail: String = filter.chain(each.recursive.then(|| " recursive".into())).collect();
                let head =
                    format!("for {} in {}|elements{tail}", target(&each.target), self.value(&each.iter));
                (each.span(), head, &each.body, &each.else_body)
            }
            Stmt::WithBlock(with) => {
                with.assignments.iter().try_for_each(|(name, _)| self.mention(with.span(), &target(name)))?;
                let assign =
                    |(name, value): &(Expr, Expr)| format!("{} = {}", target(name), self.value(value));
                let all: Vec<String> = with.assignments.iter().map(assign).collect();
                (with.span(), format!("with {}", all.join(", ")), &with.body, &[])
            }
            Stmt::Block(block) => (block.span(), "with".into(), &block.body, &[]),
            Stmt::SetBlock(set) => {
                let head = format!("set {} | {}", target(&set.target), self.optional(&set.filter, "weighed"));
                self.mention(set.span(), &head["set ".len()..])?;
                (set.span(), head, &set.body, &[])
            }
            Stmt::FilterBlock(block) => {
                let filters = self.value(&block.filter);
                self.mention(block.span(), &format!("none|{filters}"))?;
                (block.span(), format!("filter {filters}"), &block.body, &[])
            }
            Stmt::Macro(it) => {
                let head = format!("macro {}({})", it.name, list(it.args.iter().map(target)));
                return self.definition(it.span(), &head, "endmacro", it);
            }
            Stmt::CallBlock(it) => {
                let head =
                    format!("call({}) {}", list(it.macro_decl.args.iter().map(target)), self.call(&it.call));
                return self.definition(it.span(), &head, "endcall", &it.macro_decl);
            }
            _ => {
                return Err(invalid("`do`, `autoescape`, `extends`, `import` and `include` are not allowed"));
            }
        };
        let could_break = std::mem::replace(&mut self.can_break, matches!(statement, Stmt::ForLoop(_)));
        self.block(span, &head, body)?;
        self.can_break = could_break;
        if !otherwise.is_empty() {
            self.block(span, "else", otherwise)?;
        }
        self.block(span, &format!("end{}", head.split(' ').next().unwrap_or_default()), &[])
    }

    /// A macro, or the body of a `call`. Defaults are set inside, where they can see the other parameters.
    fn definition(&mut self, span: Span, head: &str, end: &str, definition: &Macro) -> Result<()> {
        self.block(span, head, &[])?;
        let optional = &definition.args[definition.args.len() - definition.defaults.len()..];
        for (name, default) in optional.iter().map(target).zip(&definition.defaults) {
            let value = self.value(default);
            self.block(
                span,
                &format!("set {name} = {value} if {name}|test(\"undefined\") else {name}"),
                &[],
            )?;
        }
        definition.body.iter().try_for_each(|statement| self.statement(statement))?;
        self.block(span, end, &[])
    }

    /// minijinja lets a macro see an outer variable only if the macro reads it before any assignment to it, and not just
    /// in a block's filter.
    fn mention(&mut self, span: Span, expression: &str) -> Result<()> {
        self.block(span, &format!("if false and {expression} %}}{{% endif"), &[])
    }

    fn arguments(&self, args: &[CallArg]) -> String {
        list(args.iter().map(|arg| match arg {
            CallArg::Pos(value) => self.value(value),
            CallArg::Kwarg(name, value) => format!("{name} = {}", self.value(value)),
            CallArg::PosSplat(values) => format!("*{}|elements", self.value(values)),
            CallArg::KwargSplat(values) => format!("**{}|weighed", self.value(values)),
        }))
    }

    fn call(&self, call: &Call) -> String {
        match &call.expr {
            Expr::Var(function) => format!("{}({})", function.id, self.arguments(&call.args)),
            function => format!("({})({})", self.value(function), self.arguments(&call.args)),
        }
    }

    fn optional(&self, expression: &Option<Expr>, absent: &str) -> String {
        expression.as_ref().map_or_else(|| absent.into(), |expression| self.value(expression))
    }

    /// An expression in a form that a filter can follow.
    fn value(&self, expression: &Expr) -> String {
        let mut is_negated = false;
        let text = self.lookups(expression, &mut is_negated);
        if is_negated { text + "|operator(\"*\", -1)" } else { text }
    }

    /// minijinja reads `-a.b` as `(-a).b`, so a minus waits until the lookups are done.
    fn lookups(&self, expression: &Expr, is_negated: &mut bool) -> String {
        let mut on = |base, suffix: String| self.lookups(base, is_negated) + &suffix;
        match expression {
            Expr::GetAttr(get) => on(&get.expr, format!("|item({})", quote(get.name))),
            Expr::GetItem(get) => on(&get.expr, format!("|item({})", self.value(&get.subscript_expr))),
            Expr::Slice(slice) => {
                let bounds =
                    [&slice.start, &slice.stop, &slice.step].map(|bound| self.optional(bound, "none"));
                on(&slice.expr, format!("|slice({})", list(bounds)))
            }
            Expr::Call(call) => match &call.expr {
                Expr::GetAttr(get) => {
                    on(&get.expr, format!("|method({}, {})", quote(get.name), self.arguments(&call.args)))
                }
                _ => self.call(call),
            },
            Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Neg) => {
                *is_negated = true;
                self.value(&unary.expr)
            }
            _ => self.operation(expression),
        }
    }

    fn operation(&self, expression: &Expr) -> String {
        match expression {
            Expr::Var(variable) => variable.id.into(),
            Expr::Const(constant) => {
                constant.value.as_str().map_or_else(|| constant.value.to_string(), quote)
            }
            Expr::List(items) => {
                // Tuples are parsed as lists.
                let is_list = self.source[items.span().start_offset as usize..].starts_with('[')
                    && items
                        .items
                        .first()
                        .is_none_or(|first| first.span().start_offset >= items.span().start_offset);
                let all = list(items.items.iter().map(|item| self.value(item)));
                format!("[{all}]|weighed{}", if is_list { "" } else { "|tuple" })
            }
            Expr::Map(map) => {
                let pair = |(key, value)| format!("{}|weighed: {}", self.value(key), self.value(value));
                format!("{{{}}}|weighed", list(map.keys.iter().zip(&map.values).map(pair)))
            }
            Expr::Filter(filter) => {
                let (value, args) = (self.optional(&filter.expr, "weighed"), self.arguments(&filter.args));
                format!("{value}|filter({}, {args})", quote(filter.name))
            }
            Expr::Test(test) => {
                format!(
                    "{}|test({}, {})",
                    self.value(&test.expr),
                    quote(test.name),
                    self.arguments(&test.args)
                )
            }
            Expr::UnaryOp(not) => format!("(not {})", self.value(&not.expr)),
            Expr::IfExpr(choice) => {
                let otherwise: String =
                    choice.false_expr.iter().map(|it| format!(" else {}", self.value(it))).collect();
                format!("({} if {}{otherwise})", self.value(&choice.true_expr), self.value(&choice.test_expr))
            }
            Expr::Compare(chain) => {
                let link = |link: &minijinja::machinery::ast::CompareOp| {
                    format!(" {} {}|weighed", comparison(link.op), self.value(&link.expr))
                };
                format!(
                    "({}|weighed{})",
                    self.value(&chain.expr),
                    chain.ops.iter().map(link).collect::<String>()
                )
            }
            Expr::BinOp(binary) => {
                let (left, right) = (self.value(&binary.left), self.value(&binary.right));
                match operator(binary.op) {
                    // minijinja would fold `0 and 1` to false.
                    (word, "") if matches!(binary.left, Expr::Const(_)) => {
                        format!("({left}|weighed {word} {right})")
                    }
                    (word, "") => {
                        // A long chain in nested brackets would be too deep for the parser.
                        let goes_on =
                            matches!(&binary.left, Expr::BinOp(inner) if operator(inner.op).0 == word);
                        format!("({} {word} {right})", if goes_on { &left[1..left.len() - 1] } else { &left })
                    }
                    (symbol, filter) => format!("{left}|{filter}(\"{symbol}\", {right})"),
                }
            }
            _ => self.value(expression),
        }
    }
}

/// An operator's symbol, and the filter that applies it. minijinja keeps those that skip an operand.
fn operator(kind: BinOpKind) -> (&'static str, &'static str) {
    match kind {
        BinOpKind::ScAnd => ("and", ""),
        BinOpKind::ScOr => ("or", ""),
        BinOpKind::Eq => ("==", "test"),
        BinOpKind::Ne => ("!=", "test"),
        BinOpKind::Lt => ("<", "test"),
        BinOpKind::Lte => ("<=", "test"),
        BinOpKind::Gt => (">", "test"),
        BinOpKind::Gte => (">=", "test"),
        BinOpKind::In => ("in", "test"),
        BinOpKind::Add => ("+", "operator"),
        BinOpKind::Sub => ("-", "operator"),
        BinOpKind::Mul => ("*", "operator"),
        BinOpKind::Div => ("/", "operator"),
        BinOpKind::FloorDiv => ("//", "operator"),
        BinOpKind::Rem => ("%", "operator"),
        BinOpKind::Pow => ("**", "operator"),
        BinOpKind::Concat => ("~", "operator"),
    }
}

fn comparison(kind: CompareOpKind) -> &'static str {
    match kind {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}
