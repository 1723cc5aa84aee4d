//===- Lexer.cpp - PTX text as tokens -------------------------------------===//

#include "PTX/Lexer.h"

#include <algorithm>

namespace ncd::sim {

static bool isDigit(char c) { return c >= '0' && c <= '9'; }

static bool isWordPart(char c) {
  return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         c == '_' || c == '$';
}

void Lexer::skipBlanks() {
  while (true) {
    size_t end = position + 1;
    if (at() == '/' && at(1) == '/') {
      end = std::min(source.find('\n', position), source.size());
    } else if (at() == '/' && at(1) == '*') {
      end = source.find("*/", position + 2);
      if (end == source.npos)
        fail("a comment is never closed");
      end += 2;
    } else if (at() != ' ' && at() != '\t' && at() != '\r' && at() != '\n') {
      return;
    }
    for (; position < end; ++position)
      next.line += at() == '\n';
  }
}

void Lexer::scanWord(bool withDots) {
  ++position;
  while (true) {
    if (isWordPart(at()) || (withDots && at() == '.'))
      ++position;
    else if (at() == ':' && at(1) == ':')
      position += 2;
    else
      return;
  }
}

Token::Kind Lexer::scan() {
  size_t start = position;
  char first = at();
  if (position == source.size())
    return Token::End;
  if (first == '"') {
    position = source.find_first_of("\"\n", position + 1);
    if (position == source.npos || at() != '"')
      fail("a string is never closed");
    ++position;
    return Token::String;
  }
  if (first == '.') {
    scanWord(/*withDots=*/false);
    return Token::Directive;
  }
  if (isDigit(first)) {
    scanWord(/*withDots=*/true);
    std::string_view text = source.substr(start, position - start);
    bool hasExponent =
        text.find_first_not_of("0123456789.") == text.size() - 1 &&
        (text.back() == 'e' || text.back() == 'E');
    if (hasExponent && (at() == '+' || at() == '-'))
      scanWord(/*withDots=*/false);
    return Token::Number;
  }
  if (isWordPart(first) || first == '%') {
    scanWord(/*withDots=*/true);
    return Token::Word;
  }
  if (first <= ' ' || first > '~')
    fail(concat("the byte ", hex(uint8_t(first)), " is not PTX text"));
  ++position;
  return Token::Symbol;
}

Token Lexer::take() {
  Token taken = next;
  lastLine = taken.line;
  skipBlanks();
  size_t start = position;
  next.is = scan();
  next.text = source.substr(start, position - start);
  return taken;
}

bool Lexer::take(std::string_view text) {
  if (next.text != text)
    return false;
  take();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!take(text))
    failExpecting(concat("'", text, "'"));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (next.is != kind)
    failExpecting(what);
  return take();
}

void Lexer::fail(const std::string &cause) const {
  throw Fault(FaultKind::InvalidPTX, cause, {.line = next.line});
}

void Lexer::failExpecting(std::string_view what) const {
  if (next.is == Token::End)
    fail(concat("expected ", what, ", but the text ends"));
  fail(concat("expected ", what, ", not '", next.text.substr(0, 40), "'"));
}

} // namespace ncd::sim
