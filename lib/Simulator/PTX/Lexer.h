//===- Lexer.h - PTX text as tokens -----------------------------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_PTX_LEXER_H
#define NCD_LIB_SIMULATOR_PTX_LEXER_H

#include "Support.h"

namespace ncd::sim {

struct Token {
  enum Kind {
    End,
    Word,      ///< %tid.x, ld.global.L2::128B.b32, a label
    Directive, ///< .reg
    Number,
    String,
    Symbol, ///< One character of punctuation.
  };
  Kind is = End;
  std::string_view text;
  unsigned line = 1;
};

class Lexer {
public:
  explicit Lexer(std::string_view source) : source(source) { take(); }

  const Token &peek() const { return next; }
  Token take();
  /// The line of the token that was taken last.
  unsigned getLastLine() const { return lastLine; }
  /// Takes the next token if it is spelled `text`.
  bool take(std::string_view text);
  void expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);

  [[noreturn]] void fail(const std::string &cause) const;
  [[noreturn]] void failExpecting(std::string_view what) const;

private:
  char at(size_t ahead = 0) const {
    return position + ahead < source.size() ? source[position + ahead] : '\0';
  }
  void skipBlanks();
  Token::Kind scan();
  void scanWord(bool withDots);

  std::string_view source;
  size_t position = 0;
  Token next;
  unsigned lastLine = 1;
};

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_PTX_LEXER_H
